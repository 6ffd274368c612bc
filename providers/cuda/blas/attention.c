/* Attention and its gradient, as batched products around one kernel.
 *
 * The heads that share their keys are stacked into one matrix, so that each product has a single
 * batch axis of B * G. Operands that do not lie so, such as views of [B, S, H, D], are copied once:
 * that moves less than the scores do, and a call for each head would leave most of the GPU idle. */
#include "kernels/attention.h"

#include "blas/blas.h"
#include "blas/product.h"
#include "blas/wide_rows.h"
#include "layouts.h"
#include "rows/geometry.h"

/* Attention's inputs. */
enum {
    Q,
    K,
    V,
    RANDOM_KEY,
    MASK,
};

enum {
    Y,
    LOG_SUM,
    DY,
    GRADIENT_INPUTS, /* before attention's own */
};

/* The gradient's outputs. */
enum {
    DQ,
    DK,
    DV,
    DMASK,
};

enum {
    BATCH_AXIS,
    HEAD_AXIS,
    ROW_AXIS,
    COLUMN_AXIS,
};

/* ---- What is taken ---- */

static bool supports_from(size_t first, const tw_layout *log_sum, tw_device *device,
                          const tw_node_view *node, tw_message *out_reason)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (tw_cuda_count(&node->inputs[i]) == 0)
            return tw_cuda_decline(out_reason, "it leaves empty operands to the primitives");
    if (!tw_cuda_is_dense(log_sum))
        return tw_cuda_decline(out_reason, "it takes a dense log_sum only");

    const tw_layout *inputs = node->inputs + first;
    int64_t keys = inputs[K].dims[ROW_AXIS];
    if (node->input_count > first + MASK && keys > 1 && inputs[MASK].strides[COLUMN_AXIS] != 1)
        return tw_cuda_decline(out_reason, "it takes a mask whose keys are adjacent only");
    return tw_cuda_supports_up_to_f32(device, node, out_reason) &&
           tw_cuda_supports_row_sizes(tw_cuda_extent(&inputs[Q], 0, COLUMN_AXIS), keys, out_reason);
}

static bool supports_attention(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    return supports_from(0, &node->outputs[LOG_SUM], device, node, out_reason);
}

static bool supports_gradient(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    if (node->output_count > DMASK && !tw_cuda_is_dense(&node->outputs[DMASK]))
        return tw_cuda_decline(out_reason, "it gives a dense dmask only");
    return supports_from(GRADIENT_INPUTS, &node->inputs[LOG_SUM], device, node, out_reason);
}

/* ---- Operands as stacks ---- */

typedef struct attention {
    tw_cuda_builder *builder;
    tw_dtype dtype;
    int64_t group_size; /* the heads that share their keys */
    int64_t matrices;   /* in a stack */
    int64_t rows;       /* of a matrix of scores */
    tw_cuda_tensor q, k, v;
    tw_cuda_place random_key, mask;
    tw_cuda_attention_arguments arguments;
} attention;

/* For q, y and their gradients. */
static tw_cuda_form query_form(const attention *problem, const tw_layout *layout)
{
    unsigned spacing = problem->group_size > 1 ? TW_CUDA_DENSE : TW_CUDA_EVENLY_SPACED;
    return (tw_cuda_form){problem->dtype, layout->dims[ROW_AXIS],
                          tw_cuda_padded_count(layout->dims[COLUMN_AXIS], problem->dtype),
                          TW_CUDA_ALIGNED | spacing};
}

/* For k, v and their gradients. */
static tw_cuda_form key_form(const attention *problem, const tw_layout *layout)
{
    return (tw_cuda_form){problem->dtype, problem->arguments.pitch,
                          tw_cuda_padded_count(layout->dims[COLUMN_AXIS], problem->dtype),
                          TW_CUDA_ALIGNED | TW_CUDA_EVENLY_SPACED};
}

/* For a tensor in either form. */
static tw_cuda_tensor stacked(const attention *problem, tw_cuda_tensor heads)
{
    tw_layout *layout = &heads.layout;
    tw_cuda_merge_axes(layout, BATCH_AXIS);
    if (layout->dims[0] != problem->matrices) {
        const int64_t dims[] = {problem->matrices, problem->rows, tw_cuda_column_count(layout)};
        *layout = tw_cuda_dense_layout(layout->dtype, layout->rank, dims);
    }
    return heads;
}

typedef tw_cuda_form form_function(const attention *problem, const tw_layout *layout);

static tw_cuda_tensor add_input_stack(const attention *problem, size_t index, form_function *form)
{
    tw_cuda_tensor input = tw_cuda_input(problem->builder, index);
    return stacked(problem,
                   tw_cuda_add_readable(problem->builder, input, form(problem, &input.layout)));
}

static tw_cuda_tensor writable_output(const attention *problem, size_t index, form_function *form)
{
    tw_cuda_tensor output = tw_cuda_output(problem->builder, index);
    return tw_cuda_writable(problem->builder, output, form(problem, &output.layout));
}

static tw_cuda_attention_arguments arguments_of(const tw_attention_attributes *attributes,
                                                const tw_layout *q, int64_t keys,
                                                const tw_layout *mask)
{
    /* A larger offset hides no more, and could overflow. */
    bool hides_keys = attributes->causal && attributes->causal_offset < keys;
    return (tw_cuda_attention_arguments){
        .queries = tw_cuda_divisor32_of(q->dims[ROW_AXIS]),
        .heads = tw_cuda_divisor32_of(q->dims[HEAD_AXIS]),
        .keys = (int32_t)keys,
        .pitch = (int32_t)tw_cuda_padded_count(keys, q->dtype),
        .causal_offset = hides_keys ? attributes->causal_offset : keys,
        .scale = (float)attributes->scale,
        .has_wide_mask = mask->dtype == TW_F32,
        .mask_batch_stride = mask->strides[BATCH_AXIS],
        .mask_head_stride = mask->strides[HEAD_AXIS],
        .mask_query_stride = mask->strides[ROW_AXIS],
        .dropout_stream = attributes->dropout.stream,
        .dropout_ratio = (float)attributes->dropout.ratio,
        .dropout_gain = (float)(1 / (1 - attributes->dropout.ratio)),
    };
}

/* Attention's own inputs start at first. */
static attention begin_attention(tw_cuda_builder *builder, size_t first)
{
    const tw_layout *q = &builder->node->inputs[first + Q], *k = &builder->node->inputs[first + K];
    tw_cuda_tensor mask = tw_cuda_input(builder, first + MASK);
    int64_t group_size = q->dims[HEAD_AXIS] / k->dims[HEAD_AXIS];
    attention problem = {
        .builder = builder,
        .dtype = q->dtype,
        .group_size = group_size,
        .matrices = k->dims[BATCH_AXIS] * k->dims[HEAD_AXIS],
        .rows = group_size * q->dims[ROW_AXIS],
        .random_key = tw_cuda_input(builder, first + RANDOM_KEY).place,
        .mask = mask.place,
        .arguments = arguments_of(builder->node->attributes, q, k->dims[ROW_AXIS], &mask.layout),
    };
    problem.q = add_input_stack(&problem, first + Q, query_form);
    problem.k = add_input_stack(&problem, first + K, key_form);
    problem.v = add_input_stack(&problem, first + V, key_form);
    return problem;
}

/* ---- Slices of the stacks ---- */

typedef struct slice {
    int64_t first, count;
} slice;

/* Scratch holds the scores in f32, and this many matrices like them in the operands' type. */
static int64_t slice_length(const attention *problem, size_t narrow_count)
{
    size_t bytes_per_score = sizeof(float) + narrow_count * tw_dtype_size(problem->dtype);
    double scores = (double)problem->rows * problem->arguments.pitch;
    return tw_cuda_slice_length(problem->builder, problem->matrices,
                                scores * (double)bytes_per_score);
}

static slice slice_at(const attention *problem, int64_t first, int64_t length)
{
    int64_t left = problem->matrices - first;
    return (slice){first, length < left ? length : left};
}

static tw_cuda_tensor part(tw_cuda_tensor stack, slice at)
{
    return tw_cuda_slice(stack, 0, at.first, at.count);
}

static tw_cuda_tensor temporary_scores(const attention *problem, tw_dtype dtype, slice at)
{
    const int64_t dims[] = {at.count, problem->rows, problem->arguments.pitch};
    return tw_cuda_temporary(problem->builder, dtype, TW_CUDA_COUNT_OF(dims), dims);
}

static void add_product(const attention *problem, tw_cuda_tensor a, tw_cuda_tensor b,
                        tw_cuda_tensor c)
{
    tw_cuda_add_product(problem->builder, (tw_cuda_product){.a = a, .b = b, .c = c});
}

/* They stay in f32, since a score's rounding error is a relative one in its exponential. */
static tw_cuda_place add_query_key_products(const attention *problem, slice at)
{
    tw_cuda_tensor products = temporary_scores(problem, TW_F32, at);
    add_product(problem, part(problem->q, at), tw_cuda_transposed(part(problem->k, at)), products);
    return products.place;
}

static void add_row_kernel(const attention *problem, const char *function, slice at,
                           const tw_cuda_place *places, size_t place_count)
{
    tw_cuda_attention_arguments arguments = problem->arguments;
    arguments.first_row = (int32_t)(at.first * problem->rows);
    arguments.row_count = (int32_t)(at.count * problem->rows);
    tw_cuda_launch launch = {
        .file = "attention.cu",
        .function = function,
        .places = places,
        .place_count = place_count,
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
    };
    tw_cuda_add_wide_row_launch(problem->builder, launch, problem->dtype, arguments.row_count,
                                arguments.pitch);
}

/* ---- Forward ---- */

static void add_forward_slice(const attention *problem, slice at, tw_cuda_tensor y)
{
    size_t mark = tw_cuda_scratch_mark(problem->builder);
    tw_cuda_tensor weights = temporary_scores(problem, problem->dtype, at);
    const tw_cuda_place places[] = {add_query_key_products(problem, at), problem->mask,
                                    problem->random_key,
                                    tw_cuda_output(problem->builder, LOG_SUM).place, weights.place};
    add_row_kernel(problem, "attention", at, places, TW_CUDA_COUNT_OF(places));
    add_product(problem, weights, part(problem->v, at), part(y, at));
    tw_cuda_reuse_scratch(problem->builder, mark);
}

static void build_attention(tw_cuda_builder *builder)
{
    attention problem = begin_attention(builder, 0);
    tw_cuda_tensor y = writable_output(&problem, Y, query_form);
    int64_t length = slice_length(&problem, 1);
    for (int64_t first = 0; first < problem.matrices; first += length)
        add_forward_slice(&problem, slice_at(&problem, first, length), stacked(&problem, y));
    tw_cuda_add_write_back(builder, y, tw_cuda_output(builder, Y));
}

TW_CUDA_KERNEL(tw_cuda_attention_kernel, TW_OP_ATTENTION, supports_attention, build_attention);

/* ---- Backward ---- */

static void add_backward_slice(const attention *problem, slice at, tw_cuda_tensor dy,
                               const tw_cuda_tensor *outputs)
{
    tw_cuda_builder *builder = problem->builder;
    size_t mark = tw_cuda_scratch_mark(builder);
    tw_cuda_tensor weights = temporary_scores(problem, problem->dtype, at);
    tw_cuda_tensor gradient = temporary_scores(problem, problem->dtype, at);
    add_product(problem, part(dy, at), tw_cuda_transposed(part(problem->v, at)), gradient);

    const tw_cuda_place places[] = {
        add_query_key_products(problem, at),   problem->mask, problem->random_key,
        tw_cuda_input(builder, LOG_SUM).place, weights.place, gradient.place,
        tw_cuda_output(builder, DMASK).place,
    };
    add_row_kernel(problem, "attention_gradient", at, places, TW_CUDA_COUNT_OF(places));

    add_product(problem, tw_cuda_transposed(weights), part(dy, at),
                part(stacked(problem, outputs[DV]), at));
    add_product(problem, gradient, part(problem->k, at), part(stacked(problem, outputs[DQ]), at));
    add_product(problem, tw_cuda_transposed(gradient), part(problem->q, at),
                part(stacked(problem, outputs[DK]), at));
    tw_cuda_reuse_scratch(builder, mark);
}

static void build_gradient(tw_cuda_builder *builder)
{
    attention problem = begin_attention(builder, GRADIENT_INPUTS);
    tw_cuda_tensor dy = add_input_stack(&problem, DY, query_form);
    tw_cuda_tensor outputs[DMASK];
    for (size_t i = DQ; i <= DV; i++)
        outputs[i] = writable_output(&problem, i, i == DQ ? query_form : key_form);

    int64_t length = slice_length(&problem, 2);
    for (int64_t first = 0; first < problem.matrices; first += length)
        add_backward_slice(&problem, slice_at(&problem, first, length), dy, outputs);
    for (size_t i = DQ; i <= DV; i++)
        tw_cuda_add_write_back(builder, outputs[i], tw_cuda_output(builder, i));
}

TW_CUDA_KERNEL(tw_cuda_attention_gradient_kernel, TW_OP_ATTENTION_GRADIENT, supports_gradient,
               build_gradient);
