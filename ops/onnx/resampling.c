#include "ops/onnx/resampling.h"

#include <math.h>

/* Up to this many products are added one by one, which fuses into a single pass. */
#define FEW_TAPS 8

/* The first convergent of the scale's continued fraction that rounds to it. */
tw_fraction tw_fraction_of_scale(float scale)
{
    tw_fraction previous = {1, 0};
    tw_fraction current = {floorf(scale), 1};
    double rest = scale;
    while ((float)tw_fraction_times(current, 1) != scale) {
        rest = 1 / (rest - floor(rest));
        tw_fraction next = {floor(rest) * current.numerator + previous.numerator,
                            floor(rest) * current.denominator + previous.denominator};
        previous = current;
        current = next;
    }
    return current;
}

/* ---- Coordinates in the input, in which element i lies at i ---- */

static double unscale(const tw_resized_axis *axis, double distance)
{
    return distance * axis->scale.denominator / axis->scale.numerator;
}

/* Spreads the output evenly from start to end. The spacing comes from the scaled size before it is
 * rounded. */
static double spread(const tw_resized_axis *axis, double position, double start, double end)
{
    double width = tw_fraction_times(axis->scale, (double)axis->input_size);
    return start + position * (end - start) / (width - 1);
}

static double source_coordinate(tw_alignment alignment, const tw_resized_axis *axis,
                                double position)
{
    bool is_single = axis->output_size == 1;
    double last = (double)(axis->input_size - 1);
    switch (alignment) {
    case TW_HALF_PIXEL:
        return unscale(axis, position + 0.5) - 0.5;
    case TW_HALF_PIXEL_SYMMETRIC:
        return last / 2 + unscale(axis, position - (double)(axis->output_size - 1) / 2);
    case TW_PYTORCH_HALF_PIXEL:
        return is_single ? 0 : unscale(axis, position + 0.5) - 0.5;
    case TW_TF_HALF_PIXEL:
        return unscale(axis, position + 0.5);
    case TW_ALIGN_CORNERS:
        return is_single ? 0 : spread(axis, position, 0, last);
    case TW_ASYMMETRIC:
        return unscale(axis, position);
    default: /* TW_CROP_AND_RESIZE */
        if (is_single)
            return (axis->crop_start + axis->crop_end) * last / 2;
        return spread(axis, position, axis->crop_start * last, axis->crop_end * last);
    }
}

static bool shrinks(const tw_resized_axis *axis)
{
    return axis->scale.numerator < axis->scale.denominator;
}

static double round_coordinate(tw_rounding rounding, const tw_resized_axis *axis, double coordinate)
{
    switch (rounding) {
    case TW_ROUND_HALF_DOWN:
        return ceil(coordinate - 0.5);
    case TW_ROUND_HALF_UP:
        return floor(coordinate + 0.5);
    case TW_ROUND_DOWN:
        return floor(coordinate);
    case TW_ROUND_UP:
        return ceil(coordinate);
    default: /* TW_ROUND_UP_IF_SHRINKING */
        return shrinks(axis) ? ceil(coordinate) : floor(coordinate);
    }
}

static int64_t clamped_index(const tw_resized_axis *axis, double coordinate)
{
    return (int64_t)fmin(fmax(coordinate, 0), (double)(axis->input_size - 1));
}

/* ---- Filters ---- */

/* How much antialiasing widens the filter. */
static double filter_stretch(const tw_resampler *resampler, const tw_resized_axis *axis)
{
    return resampler->antialias && shrinks(axis) ? unscale(axis, 1) : 1;
}

static int64_t count_taps(const tw_resampler *resampler, const tw_resized_axis *axis)
{
    if (resampler->interpolation == TW_NEAREST)
        return 1;
    double support = resampler->interpolation == TW_LINEAR ? 2 : 4;
    return (int64_t)fmin(ceil(support * filter_stretch(resampler, axis)), 0x1p62);
}

/* A triangle, or Keys's cubic convolution kernel. */
static double filter_weight(const tw_resampler *resampler, double distance)
{
    if (resampler->interpolation == TW_LINEAR)
        return fmax(1 - distance, 0);
    double a = resampler->cubic_coefficient;
    if (distance < 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

/* Fills in the taps of one element of the output. Those past an edge read the edge. */
static void place_filter(const tw_resampler *resampler, const tw_resized_axis *axis,
                         int64_t position, double center, tw_taps *taps)
{
    double stretch = filter_stretch(resampler, axis);
    double first = floor(center - (double)taps->count / 2) + 1;
    double total = 0;
    for (int64_t tap = 0; tap < taps->count; tap++) {
        double coordinate = first + (double)tap;
        int64_t index = clamped_index(axis, coordinate);
        bool is_excluded = resampler->exclude_outside && (double)index != coordinate;
        double weight =
            is_excluded ? 0 : filter_weight(resampler, fabs(coordinate - center) / stretch);
        taps->indices[tap * axis->output_size + position] = weight != 0 ? index : -1;
        taps->weights[tap * axis->output_size + position] = weight;
        total += weight;
    }
    for (int64_t tap = 0; tap < taps->count && total != 0; tap++)
        taps->weights[tap * axis->output_size + position] /= total;
}

bool tw_find_taps(tw_graph *graph, const tw_resampler *resampler, const tw_resized_axis *axis,
                  tw_taps *out_taps)
{
    size_t size = (size_t)axis->output_size;
    tw_taps taps = {.count = count_taps(resampler, axis)};
    taps.indices = tw_graph_allocate(graph, (size_t)taps.count, size * sizeof *taps.indices);
    taps.weights = tw_graph_allocate(graph, (size_t)taps.count, size * sizeof *taps.weights);
    bool *outside = tw_graph_allocate(graph, size, sizeof *outside);
    if (tw_graph_failed(graph))
        return false;

    for (int64_t position = 0; position < axis->output_size; position++) {
        double center = source_coordinate(resampler->alignment, axis, (double)position);
        bool is_inside = center >= 0 && center <= (double)(axis->input_size - 1);
        if (resampler->alignment == TW_CROP_AND_RESIZE && !is_inside) {
            taps.outside = outside;
            outside[position] = true;
            center = 0;
        }
        if (resampler->interpolation == TW_NEAREST) {
            double nearest = round_coordinate(resampler->rounding, axis, center);
            taps.indices[position] = clamped_index(axis, nearest);
            taps.weights[position] = 1;
        } else {
            place_filter(resampler, axis, position, center, &taps);
        }
    }
    *out_taps = taps;
    return true;
}

tw_value *tw_sum_taps(tw_value *samples, tw_value *weights)
{
    if (tw_graph_failed(samples->graph))
        return samples;
    size_t count = (size_t)samples->shape.dims[1];
    if (count > FEW_TAPS)
        return tw_squeeze(tw_sum(tw_multiply(samples, weights), tw_axis(1)), 1);

    int64_t ones[FEW_TAPS];
    for (size_t tap = 0; tap < FEW_TAPS; tap++)
        ones[tap] = 1;
    tw_value *tap_samples[FEW_TAPS];
    tw_value *tap_weights[FEW_TAPS];
    tw_split(samples, 1, ones, count, tap_samples);
    tw_split(weights, 1, ones, count, tap_weights);
    tw_value *sum = tw_multiply(tap_samples[0], tap_weights[0]);
    for (size_t tap = 1; tap < count; tap++)
        sum = tw_add(sum, tw_multiply(tap_samples[tap], tap_weights[tap]));
    return tw_squeeze(sum, 1);
}
