/* The loops of layer and RMS norm. Working on a copy of the row tells the compiler that the stores
 * leave it alone. */

static inline lanes normalized_at(const tw_cpu_norm_row *row, int64_t i, int64_t left)
{
    return (load_lanes_or(row->x + i, left, row->mean) - row->mean) * row->factor;
}

static void normalize_row(const tw_cpu_norm_row *shared_row, const float *biases, float *y)
{
    tw_cpu_norm_row row = *shared_row;
    for (int64_t i = 0; i < row.count; i += LANES) {
        int64_t left = row.count - i;
        lanes scaled = normalized_at(&row, i, left) * load_lanes(row.scales + i, left);
        store_lanes(y + i, left, biases ? scaled + load_lanes(biases + i, left) : scaled);
    }
}

static tw_cpu_row_sums sum_row_gradients(const tw_cpu_norm_row *shared_row, const float *dy,
                                         float *dscales, float *dbiases)
{
    tw_cpu_norm_row row = *shared_row;
    tw_cpu_row_sums sums = {0};
    for (int64_t done = 0; done < row.count; done += TW_CPU_TILE) {
        int64_t end = tw_cpu_min(done + TW_CPU_TILE, row.count);
        lanes gradients = {0}, products = {0};
        for (int64_t i = done; i < end; i += LANES) {
            int64_t left = end - i;
            lanes gradient = load_lanes(dy + i, left), scale = load_lanes(row.scales + i, left);
            lanes product = gradient * normalized_at(&row, i, left);
            gradients += gradient * scale;
            products += product * scale;
            store_lanes(dscales + i, left, load_lanes(dscales + i, left) + product);
            store_lanes(dbiases + i, left, load_lanes(dbiases + i, left) + gradient);
        }
        sums.gradients += sum_of_lanes(gradients);
        sums.products += sum_of_lanes(products);
    }
    return sums;
}

static void row_gradient(const tw_cpu_norm_row *shared_row, tw_cpu_row_sums sums, const float *dy,
                         float *dx)
{
    tw_cpu_norm_row row = *shared_row;
    float offset = (float)(sums.gradients / (double)row.count);
    float slope = (float)(sums.products / (double)row.count);
    for (int64_t i = 0; i < row.count; i += LANES) {
        int64_t left = row.count - i;
        lanes centered = load_lanes(dy + i, left) * load_lanes(row.scales + i, left) - offset;
        store_lanes(dx + i, left, (centered - normalized_at(&row, i, left) * slope) * row.factor);
    }
}
