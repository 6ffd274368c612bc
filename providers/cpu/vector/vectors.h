/* The hot loops, all over contiguous f32. vectors.c is compiled once for each instruction set.
 * An element's result does not depend on where it lies in an array, nor a sum on alignment. */
#ifndef TW_CPU_VECTOR_VECTORS_H
#define TW_CPU_VECTOR_VECTORS_H

#include "isa.h"
#include "spans/span.h"
#include "vector/strip.h"

/* The size of tables by type. */
#define TW_CPU_DTYPES (TW_BF16 + 1)

#define TW_CPU_STACKED_ROWS 4

/* Random numbers come in blocks of this many. */
#define TW_CPU_RANDOM_BLOCK 4

typedef struct tw_cpu_dropping {
    uint64_t key, stream;
    float ratio, scale;
} tw_cpu_dropping;

/* Some consecutive elements of one parameter. Outputs may be their inputs. */
typedef struct tw_cpu_update {
    int64_t count;
    const float *gradient;
    const float *old[3]; /* the weights, then the states */
    float *updated[3];
} tw_cpu_update;

/* The optimizers' formulas, with all that the elements have in common worked out. */
typedef struct tw_cpu_step {
    float gradient_scale;
    float gradient_decay; /* the share of the weights that is added to the gradient */
    float rate;           /* for Adam, with the first moment's correction */

    float momentum;
    bool nesterov;

    float weight_factor;
    float beta1, one_minus_beta1, beta2, one_minus_beta2;
    float root_correction; /* 1 / sqrt(1 - beta2^t) */
    float epsilon;

    /* LAMB's direction is Adam's times the first, plus the weights times the second. */
    float first_correction, direction_decay;
} tw_cpu_step;

/* The sums of squares that give LAMB's trust ratio. */
typedef struct tw_cpu_squares {
    double weights, direction;
} tw_cpu_squares;

typedef void tw_cpu_optimizer(const tw_cpu_step *step, const tw_cpu_update *update);

/* One row of a layer or RMS norm, whose normalized elements are (x - mean) * factor. */
typedef struct tw_cpu_norm_row {
    int64_t count;
    const float *x, *scales;
    float mean, factor;
} tw_cpu_norm_row;

/* Over such a row, of g = dy * scale and of g * normalized. */
typedef struct tw_cpu_row_sums {
    double gradients, products;
} tw_cpu_row_sums;

typedef struct tw_cpu_vectors {
    tw_cpu_span *const *operations; /* by opcode */
    /* For bool and the other floats; NULL for the rest. */
    tw_cpu_span *to_f32[TW_CPU_DTYPES];
    tw_cpu_span *from_f32[TW_CPU_DTYPES];

    /* Of x, and of x and dy. The first of each is the erf form, and the second the tanh form. */
    tw_cpu_span *gelu[2], *gelu_gradient[2];

    double (*sum)(const float *x, int64_t count);
    /* Of x - center. */
    double (*sum_of_squares)(const float *x, float center, int64_t count);
    /* sums += x */
    void (*accumulate)(double *sums, const float *x, int64_t count);
    /* The same for TW_CPU_STACKED_ROWS arrays, which are first added to each other in f32. */
    void (*accumulate_stack)(double *sums, const float *const *rows, int64_t count);

    /* Elements position to position + count - 1 of TW_OP_RANDOM. position starts a block. */
    void (*uniform)(float *y, uint64_t key, uint64_t stream, int64_t position, int64_t count);
    /* y = draw >= ratio ? x * scale : 0, with those same draws. y may be x. */
    void (*drop)(const tw_cpu_dropping *dropping, float *y, const float *x, int64_t position,
                 int64_t count);

    /* Each takes one row that is not empty. Outputs may be inputs. */
    void (*softmax)(float *y, const float *x, int64_t count);
    void (*log_softmax)(float *y, const float *x, int64_t count);
    void (*softmax_gradient)(float *dx, const float *y, const float *dy, int64_t count);
    void (*log_softmax_gradient)(float *dx, const float *y, const float *dy, int64_t count);
    /* Passes over NaNs. */
    float (*largest)(const float *x, int64_t count);
    /* Returns the logarithm of the sum of exp(x - *out_largest). */
    float (*log_sum)(const float *x, int64_t count, float *out_largest);
    /* y = exp(x - shift) * scale, where an exponential below 1.7e-38 is 0. */
    void (*scaled_exp)(float *y, const float *x, float shift, float scale, int64_t count);

    /* With d = x - center, and w = dy or else d: sums += w and products += w * d. */
    void (*moments)(const tw_cpu_strip *strip, double *sums, double *products);
    /* y = (x - center) * slope + offset, plus dy * gain if there is a dy. */
    void (*normalize)(const tw_cpu_strip *strip, const float *slopes, const float *offsets,
                      const float *gains, float *y);

    /* y = normalized * scale, plus the bias unless that is NULL. y may be x. */
    void (*normalize_row)(const tw_cpu_norm_row *row, const float *biases, float *y);
    /* Also, dscales += dy * normalized and dbiases += dy. */
    tw_cpu_row_sums (*sum_row_gradients)(const tw_cpu_norm_row *row, const float *dy,
                                         float *dscales, float *dbiases);
    /* dx = (g - mean(g) - normalized * mean(g * normalized)) * factor. dx may be dy. */
    void (*row_gradient)(const tw_cpu_norm_row *row, tw_cpu_row_sums sums, const float *dy,
                         float *dx);

    tw_cpu_optimizer *sgd, *sgd_with_momentum, *adam;
    /* The first updates the moments. The second reads those, with the ratio in the step's rate. */
    tw_cpu_squares (*lamb_moments)(const tw_cpu_step *step, const tw_cpu_update *update);
    tw_cpu_optimizer *lamb_weights;
} tw_cpu_vectors;

TW_CPU_DECLARE_TABLES(tw_cpu_vectors, tw_cpu_vectors);

static inline const tw_cpu_vectors *tw_cpu_vectors_of(const tw_device *device)
{
    return TW_CPU_TABLE_OF(device, tw_cpu_vectors);
}

#endif
