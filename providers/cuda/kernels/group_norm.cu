/* Group norm of T, and its gradient. Each takes three launches:
 *   1. Summarize parts of each plane, which is one channel of one sample, into [parts, planes].
 *   2. Combine the summaries of each group into a formula for each of its planes.
 *   3. Apply the formulas.
 * Only the first and the third depend on the layout. In both, blockIdx.y is the part. */
#include "norms.cuh"

constexpr int N = PACK_SIZE<T>;
constexpr int PACKS = TW_CUDA_ROW_PACKS;

typedef tw_cuda_group_norm_arguments group_arguments;
typedef tw_cuda_channel_formula formula;

__device__ inline i64 summary_index(const group_arguments &arguments, i64 part, i64 plane)
{
    return part * arguments.planes + plane;
}

/* Groups are numbered through all samples, as planes are. */
__device__ inline int group_of(const group_arguments &arguments, int plane)
{
    return plane / arguments.group_channels;
}

/* Turns sums that are weighted by x - mean into those weighted by the normalized x. */
__device__ inline gradient_sums normalize(gradient_sums sums, f32 variance,
                                          const group_arguments &arguments)
{
    return {sums.plain, sums.weighted * rsqrtf(variance + arguments.epsilon)};
}

__device__ inline f32 evaluate(const formula &f, T x, T dy)
{
    return (widen(x) - f.center) * f.x_factor + (widen(dy) * f.dy_factor + f.offset);
}

/* ---- Row-major tensors, in which a plane is a row. A part is every gridDim.y-th tile. ---- */

struct plane_row {
    i64 plane, offset;
    bool exists;
    row_cursor<T> at;

    __device__ explicit plane_row(const group_arguments &arguments)
        : plane(row_in_grid()), offset(plane * arguments.pixels),
          exists(plane < arguments.planes), at{exists ? arguments.pixels : 0, lead_at<T>(offset),
                                               (int)blockIdx.y}
    {
    }
};

extern "C" __global__ void __launch_bounds__(TW_CUDA_ROW_THREADS)
    summarize_planes(const T *x, tw_cuda_moments *summaries, const group_arguments arguments)
{
    auto [plane, offset, exists, at] = plane_row(arguments);
    moments<1> own = {};
#pragma unroll 1
    for (; at.has_pack(0); at.tile += gridDim.y)
        own = own + moments_of(at.load(x + offset), at, true);
    const moments<1> part = join_row(own);
    if (exists && threadIdx.x == 0)
        summaries[summary_index(arguments, blockIdx.y, plane)] = {part.count, part.mean[0],
                                                                  part.squares[0]};
}

extern "C" __global__ void __launch_bounds__(TW_CUDA_ROW_THREADS)
    summarize_plane_gradients(const T *x, const f32 *means, const f32 *variances, const T *dy,
                              gradient_sums *summaries, const group_arguments arguments)
{
    auto [plane, offset, exists, at] = plane_row(arguments);
    const int group = exists ? group_of(arguments, (int)plane) : 0;
    const f32 mean = means[group];
    gradient_sums sums = {};
#pragma unroll 1
    for (; at.has_pack(0); at.tile += gridDim.y) {
        const row_tile<T> x_tile = at.load(x + offset), dy_tile = at.load(dy + offset);
#pragma unroll
        for (int p = 0; p < PACKS; p++)
#pragma unroll
            for (int i = 0; i < N; i++)
                accumulate(sums, widen(dy_tile.packs[p].element(i)),
                           widen(x_tile.packs[p].element(i)) - mean);
    }
    sums = across_row(sums, add_values());
    if (exists && threadIdx.x == 0)
        summaries[summary_index(arguments, blockIdx.y, plane)] =
            normalize(sums, variances[group], arguments);
}

/* dy may be null. */
extern "C" __global__ void __launch_bounds__(TW_CUDA_ROW_THREADS)
    apply_to_planes(const T *x, const T *dy, const formula *formulas, T *result,
                    const group_arguments arguments)
{
    auto [plane, offset, exists, at] = plane_row(arguments);
    if (!exists)
        return;
    const formula f = formulas[plane];
#pragma unroll 1
    for (; at.has_pack(0); at.tile += gridDim.y) {
        const row_tile<T> x_tile = at.load(x + offset);
        const row_tile<T> dy_tile = dy ? at.load(dy + offset) : row_tile<T>{};
#pragma unroll
        for (int p = 0; p < PACKS && at.has_pack(p); p++) {
            pack<f32, N> values;
#pragma unroll
            for (int i = 0; i < N; i++)
                values.at[i] = evaluate(f, x_tile.packs[p].element(i), dy_tile.packs[p].element(i));
            at.store(result + offset, p, values);
        }
    }
}

/* ---- Channels-last tensors, in which a pixel is a row ---- */

/* A thread keeps one pack of channels of one sample, and takes PACKS pixels at a time. blockIdx.x
 * counts through the channels and then the samples. */
struct pixel_cursor {
    int channels, pixels;
    int first_plane; /* of the sample */
    int channel;     /* the pack's first */
    int pixel;

    __device__ explicit pixel_cursor(const group_arguments &arguments)
        : channels(arguments.channels), pixels(arguments.pixels)
    {
        const unsigned block_channels = blockDim.x * N;
        const unsigned sample_blocks = (channels + block_channels - 1) / block_channels;
        first_plane = blockIdx.x / sample_blocks * channels;
        channel = blockIdx.x % sample_blocks * block_channels + threadIdx.x * N;
        pixel = blockIdx.y * PACKS * blockDim.y + threadIdx.y;
    }

    __device__ bool has_channel(int i) const
    {
        return channel + i < channels;
    }
    /* The sample's first stands in for a plane that does not exist. */
    __device__ int plane(int i) const
    {
        return first_plane + (has_channel(i) ? channel + i : 0);
    }
    __device__ bool has_pack(int p) const
    {
        return pixel + p * (int)blockDim.y < pixels && has_channel(0);
    }
    __device__ void advance()
    {
        pixel += gridDim.y * PACKS * blockDim.y;
    }

    __device__ i64 offset(int p) const
    {
        return (i64)first_plane * pixels + (i64)(pixel + p * (int)blockDim.y) * channels;
    }
    __device__ row_tile<T> load(const T *tensor) const
    {
        row_tile<T> loaded;
#pragma unroll
        for (int p = 0; p < PACKS; p++)
            loaded.packs[p] = load_in_row(tensor + offset(p), channel, has_pack(p) ? channels : 0);
        return loaded;
    }
    __device__ void store(T *tensor, int p, const pack<f32, N> &values) const
    {
        store_in_row(tensor + offset(p), channel, channels, values);
    }
};

extern "C" __global__ void __launch_bounds__(TW_CUDA_PIXEL_THREADS)
    summarize_pixels(const T *x, tw_cuda_moments *summaries, const group_arguments arguments)
{
    pixel_cursor at(arguments);
    moments<N> own = {};
#pragma unroll 1
    for (; at.has_pack(0); at.advance()) {
        const row_tile<T> tile = at.load(x);
#pragma unroll
        for (int p = 0; p < PACKS && at.has_pack(p); p++) {
            moments<N> of_pixel = {1};
#pragma unroll
            for (int i = 0; i < N; i++)
                of_pixel.mean[i] = widen(tile.packs[p].element(i));
            own = own + of_pixel;
        }
    }
    const moments<N> part = down_column<TW_CUDA_PIXEL_THREADS>(own, add_values());
#pragma unroll
    for (int i = 0; i < N; i++)
        if (threadIdx.y == 0 && at.has_channel(i))
            summaries[summary_index(arguments, blockIdx.y, at.plane(i))] = {
                part.count, part.mean[i], part.squares[i]};
}

extern "C" __global__ void __launch_bounds__(TW_CUDA_PIXEL_THREADS)
    summarize_pixel_gradients(const T *x, const f32 *means, const f32 *variances, const T *dy,
                              gradient_sums *summaries, const group_arguments arguments)
{
    pixel_cursor at(arguments);
    f32 channel_means[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        channel_means[i] = means[group_of(arguments, at.plane(i))];

    pack<gradient_sums, N> sums = {};
#pragma unroll 1
    for (; at.has_pack(0); at.advance()) {
        const row_tile<T> x_tile = at.load(x), dy_tile = at.load(dy);
#pragma unroll
        for (int p = 0; p < PACKS; p++)
#pragma unroll
            for (int i = 0; i < N; i++)
                accumulate(sums.at[i], widen(dy_tile.packs[p].element(i)),
                           widen(x_tile.packs[p].element(i)) - channel_means[i]);
    }
    sums = down_column<TW_CUDA_PIXEL_THREADS>(sums, add_packs());
#pragma unroll
    for (int i = 0; i < N; i++)
        if (threadIdx.y == 0 && at.has_channel(i))
            summaries[summary_index(arguments, blockIdx.y, at.plane(i))] =
                normalize(sums.at[i], variances[group_of(arguments, at.plane(i))], arguments);
}

/* dy may be null. */
extern "C" __global__ void __launch_bounds__(TW_CUDA_PIXEL_THREADS)
    apply_to_pixels(const T *x, const T *dy, const formula *formulas, T *result,
                    const group_arguments arguments)
{
    pixel_cursor at(arguments);
    formula own[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        own[i] = formulas[at.plane(i)];
#pragma unroll 1
    for (; at.has_pack(0); at.advance()) {
        const row_tile<T> x_tile = at.load(x);
        const row_tile<T> dy_tile = dy ? at.load(dy) : row_tile<T>{};
#pragma unroll
        for (int p = 0; p < PACKS && at.has_pack(p); p++) {
            pack<f32, N> values;
#pragma unroll
            for (int i = 0; i < N; i++)
                values.at[i] =
                    evaluate(own[i], x_tile.packs[p].element(i), dy_tile.packs[p].element(i));
            at.store(result, p, values);
        }
    }
}

/* ---- Formulas. A row of threads takes the summaries of one group. ---- */

struct group_row {
    i64 group, first_plane;
    int first_channel;
    int channels; /* 0 if the group does not exist */

    __device__ explicit group_row(const group_arguments &arguments)
        : group(row_in_grid()), first_plane(group * arguments.group_channels),
          first_channel((u32)first_plane % (u32)arguments.channels),
          channels(first_plane < arguments.planes ? arguments.group_channels : 0)
    {
    }
};

extern "C" __global__ void __launch_bounds__(TW_CUDA_ROW_THREADS)
    derive_formulas(const tw_cuda_moments *summaries, const f32 *scale, const f32 *bias, f32 *means,
                    f32 *variances, formula *formulas, const group_arguments arguments)
{
    const auto [group, first_plane, first_channel, channels] = group_row(arguments);
    moments<1> own = {};
#pragma unroll 1
    for (int i = threadIdx.x; i < arguments.parts * channels; i += blockDim.x) {
        const tw_cuda_moments summary =
            summaries[summary_index(arguments, i / channels, first_plane + i % channels)];
        own = own + moments<1>{summary.count, {summary.mean}, {summary.squares}};
    }
    const moments<1> whole = join_row(own);
    const f32 mean = whole.mean[0], variance = whole.squares[0] / whole.count;
    if (channels > 0 && threadIdx.x == 0) {
        means[group] = mean;
        variances[group] = variance;
    }

    const f32 inverse_deviation = rsqrtf(variance + arguments.epsilon);
#pragma unroll 1
    for (int i = threadIdx.x; i < channels; i += blockDim.x)
        formulas[first_plane + i] = {mean, inverse_deviation * scale[first_channel + i], 0,
                                     bias[first_channel + i]};
}

/* With n the normalized x and g = dy * scale: dx = (g - mean(g) - n * mean(g * n)) / deviation. */
extern "C" __global__ void __launch_bounds__(TW_CUDA_ROW_THREADS)
    derive_gradient_formulas(const gradient_sums *summaries, const f32 *scale, const f32 *means,
                             const f32 *variances, formula *formulas,
                             const group_arguments arguments)
{
    const auto [group, first_plane, first_channel, channels] = group_row(arguments);
    gradient_sums sums = {};
#pragma unroll 1
    for (int i = threadIdx.x; i < arguments.parts * channels; i += blockDim.x) {
        const gradient_sums summary =
            summaries[summary_index(arguments, i / channels, first_plane + i % channels)];
        sums = sums + summary * scale[first_channel + i % channels];
    }
    sums = across_row(sums, add_values());
    if (channels == 0)
        return;

    const f32 inverse_deviation = rsqrtf(variances[group] + arguments.epsilon);
    const f32 per_member = -inverse_deviation / ((f32)channels * (f32)arguments.pixels);
#pragma unroll 1
    for (int i = threadIdx.x; i < channels; i += blockDim.x)
        formulas[first_plane + i] = {means[group], sums.weighted * per_member * inverse_deviation,
                                     inverse_deviation * scale[first_channel + i],
                                     sums.plain * per_member};
}
