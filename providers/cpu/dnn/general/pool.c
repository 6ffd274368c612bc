/* Pooling and its gradients as plain loops, with each channel of each image on one thread. */
#include <math.h>
#include <string.h>

#include "dnn/general/geometry.h"
#include "parallel.h"

/* The positions of a window's taps along an axis of x, without those on padding. */
typedef struct range {
    int64_t begin, end, step;
} range;

/* A row-major walk over one window in a channel of x, which is over once offset is negative. */
typedef struct walk {
    const tw_geometry *geometry;
    range depth, height, width;
    int64_t d, h, w;
    int64_t offset;
} walk;

static range clip(const tw_window_axis *axis, int64_t output)
{
    int64_t begin = tw_tap_position(axis, output, 0);
    if (begin < 0)
        begin += tw_cpu_pieces(-begin, axis->dilation) * axis->dilation;
    int64_t end = tw_cpu_min(axis->inputs, tw_tap_position(axis, output, axis->taps - 1) + 1);
    return (range){begin, end, axis->dilation};
}

static inline void settle(walk *at)
{
    const tw_geometry *geometry = at->geometry;
    if (at->d < at->depth.end && at->h < at->height.end && at->w < at->width.end)
        at->offset = (at->d * geometry->height.inputs + at->h) * geometry->width.inputs + at->w;
    else
        at->offset = -1;
}

static inline walk walk_start(const tw_geometry *geometry, int64_t output)
{
    int64_t line = output / geometry->width.outputs;
    walk at = {
        .geometry = geometry,
        .depth = clip(&geometry->depth, line / geometry->height.outputs),
        .height = clip(&geometry->height, line % geometry->height.outputs),
        .width = clip(&geometry->width, output % geometry->width.outputs),
    };
    at.d = at.depth.begin;
    at.h = at.height.begin;
    at.w = at.width.begin;
    settle(&at);
    return at;
}

/* Returns whether the position went back to the beginning. */
static inline bool advance(int64_t *position, range within)
{
    *position += within.step;
    if (*position < within.end)
        return false;
    *position = within.begin;
    return true;
}

static inline void walk_next(walk *at)
{
    if (advance(&at->w, at->width) && advance(&at->h, at->height))
        at->d += at->depth.step;
    settle(at);
}

static int64_t first_maximum(tw_dtype dtype, const void *x, walk at)
{
    int64_t winner = at.offset;
    double maximum = -INFINITY;
    for (; at.offset >= 0; walk_next(&at)) {
        double value = tw_real_load(dtype, x, at.offset);
        if (value > maximum) {
            maximum = value;
            winner = at.offset;
        }
    }
    return winner;
}

static double sum(tw_dtype dtype, const void *x, walk at)
{
    double total = 0;
    for (; at.offset >= 0; walk_next(&at))
        total += tw_real_load(dtype, x, at.offset);
    return total;
}

static void spread(tw_dtype dtype, void *dx, walk at, double share)
{
    for (; at.offset >= 0; walk_next(&at))
        tw_real_add(dtype, dx, at.offset, share);
}

/* channels holds the address of one channel of each operand. */
static void pool_channel(const tw_problem *problem, const tw_geometry *geometry,
                         void *const *channels)
{
    tw_dtype dtype = tw_problem_dtype(problem);
    void *x = channels[problem->x], *y = channels[problem->y], *dx = channels[problem->output];
    double taps =
        (double)geometry->depth.taps * (double)geometry->height.taps * (double)geometry->width.taps;
    if (problem->op != TW_DNN_POOL)
        memset(dx, 0, (size_t)geometry->inputs * tw_dtype_size(dtype));

    for (int64_t output = 0; output < geometry->outputs; output++) {
        walk at = walk_start(geometry, output);
        if (problem->op == TW_DNN_MAX_POOL_GRADIENT)
            tw_real_add(dtype, dx, first_maximum(dtype, x, at), tw_real_load(dtype, y, output));
        else if (problem->op == TW_DNN_MEAN_POOL_GRADIENT)
            spread(dtype, dx, at, tw_real_load(dtype, y, output) / taps);
        else if (problem->pooling == TW_POOL_MAX)
            tw_real_store(dtype, y, output, tw_real_load(dtype, x, first_maximum(dtype, x, at)));
        else
            tw_real_store(dtype, y, output, sum(dtype, x, at) / taps);
    }
}

static tw_code run(const tw_problem *problem, void *state, void *const *operands, void *scratch,
                   tw_message *out_error)
{
    (void)state, (void)scratch, (void)out_error;
    tw_geometry geometry = tw_geometry_of(problem);
    const tw_layout *x = &problem->operands[problem->x];
    int64_t element_size = (int64_t)tw_dtype_size(x->dtype);

#pragma omp parallel for num_threads(problem->threads) schedule(static)
    for (int64_t channel = 0; channel < x->dims[0] * x->dims[1]; channel++) {
        void *channels[TW_DNN_MAX_OPERANDS] = {NULL};
        for (int i = 0; i <= problem->output; i++) {
            int64_t length = i == problem->y ? geometry.outputs : geometry.inputs;
            channels[i] = (char *)operands[i] + channel * length * element_size;
        }
        pool_channel(problem, &geometry, channels);
    }
    return TW_OK;
}

const tw_method tw_general_pool = {.needs_dense = true, .run = run};
