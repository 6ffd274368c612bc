/* A linear layer with its cross-entropy, their gradient, and both at once.
 *
 * The logits exist a chunk of rows at a time, in scratch. The classes and the features are padded
 * with zeros once, so that every chunk's products are aligned whatever the vocabulary. */
#include "kernels/linear_loss.h"

#include "blas/blas.h"
#include "blas/product.h"
#include "blas/wide_rows.h"
#include "elementwise/elementwise.h"
#include "layouts.h"
#include "reductions/reductions.h"
#include "rows/geometry.h"

/* The forward op's inputs. */
enum {
    X,
    WEIGHTS,
    LABELS,
    BIAS,
};

/* Where those begin among each op's inputs. The one before them is dlosses. */
enum {
    FIRST_OF_FORWARD = 0,
    FIRST_OF_BOTH = 1,
    FIRST_OF_GRADIENT = 2,
};

enum {
    /* Chunks are multiples of this many rows, which fill the tiles of cuBLASLt. */
    STRIP = 128,
    /* From this many classes on, padding them to whole cache lines wastes little. */
    MANY_CLASSES = 1024,
    PACKS_PER_CACHE_LINE = 8,
};

/* What an op does not take or give is nowhere. */
typedef struct head {
    tw_cuda_tensor x, weights, labels, bias, dlosses;
    tw_cuda_tensor losses, log_sum, dx, dweights, dbias;
    bool is_transposed; /* whether dweights is [C, K] */
    int64_t classes;
} head;

/* ---- What is taken ---- */

/* The first outputs may be losses and log_sum, which the kernel writes itself. */
static bool supports_from(size_t first, tw_device *device, const tw_node_view *node,
                          tw_message *out_reason)
{
    const tw_layout *x = &node->inputs[first + X], *weights = &node->inputs[first + WEIGHTS];
    if (tw_cuda_count(x) == 0 || tw_cuda_count(weights) == 0)
        return tw_cuda_decline(out_reason, "it leaves empty operands to the primitives");
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i].rank == 1 && !tw_cuda_is_dense(&node->outputs[i]))
            return tw_cuda_decline(out_reason, "it gives dense vectors only");
    return tw_cuda_supports_up_to_f32(device, node, out_reason) &&
           tw_cuda_supports_row_sizes(x->dims[0], weights->dims[1], out_reason);
}

static bool supports_forward(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    return supports_from(FIRST_OF_FORWARD, device, node, out_reason);
}

static bool supports_gradient(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    return supports_from(FIRST_OF_GRADIENT, device, node, out_reason);
}

static bool supports_both(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    return supports_from(FIRST_OF_BOTH, device, node, out_reason);
}

/* ---- Operands in the form that the products want ---- */

static tw_cuda_form aligned_form(tw_dtype dtype, int64_t rows, int64_t columns)
{
    return (tw_cuda_form){dtype, rows, columns, TW_CUDA_ALIGNED};
}

/* An ignored row has zeros in dlogits, which would not cancel a NaN in x. */
static tw_cuda_tensor add_counted_rows(tw_cuda_builder *builder, const head *h)
{
    enum {
        ROW,
        LABEL,
        UNSIGNED_LABEL,
        CLASSES,
        COUNTS,
        ZERO,
        RESULT,
    };
    tw_dtype dtype = h->x.layout.dtype;
    tw_cuda_tensor counted = tw_cuda_temporary(builder, dtype, 2, h->x.layout.dims);
    const tw_instruction program[] = {
        [ROW] = {TW_EW_LOAD, dtype, .args = {0}},
        [LABEL] = {TW_EW_LOAD, TW_I64, .args = {1}},
        [UNSIGNED_LABEL] = {TW_EW_BITCAST, TW_U64, .args = {LABEL}},
        [CLASSES] = {TW_EW_CONSTANT, TW_U64, .immediate.integer = h->classes},
        [COUNTS] = {TW_EW_LESS, TW_BOOL, .args = {UNSIGNED_LABEL, CLASSES}},
        [ZERO] = {TW_EW_CONSTANT, dtype, .immediate.real = 0},
        [RESULT] = {TW_EW_SELECT, dtype, .args = {COUNTS, ROW, ZERO}},
        {TW_EW_STORE, dtype, .args = {RESULT, 0}},
    };
    const tw_cuda_tensor operands[] = {h->x, tw_cuda_repeated(h->labels, 1, h->x.layout.dims[1]),
                                       counted};
    tw_cuda_add_program(builder, program, TW_CUDA_COUNT_OF(program), operands, 2);
    return counted;
}

/* Products are fastest if rows begin at cache lines. So weights that must be copied anyway are
 * padded that far, as from 50,257 classes to 50,304. */
static int64_t padded_classes(int64_t classes, tw_dtype dtype)
{
    int64_t least = tw_cuda_padded_count(classes, dtype);
    if (least == classes || classes < MANY_CLASSES)
        return least;
    int64_t line = (int64_t)PACKS_PER_CACHE_LINE * tw_cuda_pack_size(dtype);
    return tw_cuda_divide_up(classes, line) * line;
}

/* The bias becomes a matrix of one row. dweights keeps its rows, since a copy of it is costly. */
static head add_aligned_head(tw_cuda_builder *builder, const head *given)
{
    tw_dtype dtype = given->x.layout.dtype;
    int64_t rows = given->x.layout.dims[0];
    int64_t features = tw_cuda_padded_count(given->x.layout.dims[1], dtype);
    int64_t pitch = padded_classes(given->classes, dtype);

    head h = *given;
    tw_cuda_form x_form = aligned_form(dtype, rows, features);
    x_form.demands |= TW_CUDA_ROW_MAJOR;
    if (tw_cuda_is_somewhere(h.dweights))
        h.x = add_counted_rows(builder, given);
    h.x = tw_cuda_add_readable(builder, h.x, x_form);
    h.weights = tw_cuda_add_readable(builder, h.weights, aligned_form(dtype, features, pitch));
    if (tw_cuda_is_somewhere(h.bias))
        h.bias = tw_cuda_add_readable(builder, tw_cuda_repeated(h.bias, 0, 1),
                                      aligned_form(TW_F32, 1, pitch));
    if (tw_cuda_is_somewhere(h.dx))
        h.dx = tw_cuda_writable(builder, h.dx, x_form);
    if (tw_cuda_is_somewhere(h.dweights))
        h.dweights = tw_cuda_writable(
            builder, h.dweights,
            aligned_form(TW_F32, h.dweights.layout.dims[0], h.is_transposed ? features : pitch));
    return h;
}

/* ---- Chunks ---- */

static int64_t pitch_of(const head *h)
{
    return h->weights.layout.dims[1];
}

static int64_t chunk_rows(const tw_cuda_builder *builder, const head *h)
{
    size_t bytes_per_logit = sizeof(float);
    if (tw_cuda_is_somewhere(h->dlosses))
        bytes_per_logit += tw_dtype_size(h->x.layout.dtype);
    double bytes_per_strip = (double)(STRIP * pitch_of(h)) * (double)bytes_per_logit;
    int64_t strips = tw_cuda_divide_up(h->x.layout.dims[0], STRIP);
    return STRIP * tw_cuda_slice_length(builder, strips, bytes_per_strip);
}

static head chunk_of(head h, int64_t first, int64_t rows)
{
    tw_cuda_tensor *by_row[] = {&h.x, &h.labels, &h.dlosses, &h.losses, &h.log_sum, &h.dx};
    for (size_t i = 0; i < TW_CUDA_COUNT_OF(by_row); i++)
        *by_row[i] = tw_cuda_slice(*by_row[i], 0, first, rows);
    return h;
}

static tw_cuda_tensor temporary_logits(tw_cuda_builder *builder, const head *chunk, tw_dtype dtype)
{
    const int64_t dims[] = {chunk->x.layout.dims[0], pitch_of(chunk)};
    return tw_cuda_temporary(builder, dtype, 2, dims);
}

static tw_cuda_tensor add_logits(tw_cuda_builder *builder, const head *chunk)
{
    tw_cuda_tensor logits = temporary_logits(builder, chunk, TW_F32);
    tw_cuda_tensor bias = chunk->bias;
    bias.layout.dims[0] = logits.layout.dims[0];
    bias.layout.strides[0] = 0;
    tw_cuda_add_product(builder, (tw_cuda_product){chunk->x, chunk->weights, logits, bias});
    return logits;
}

/* Returns dlogits, which is nowhere without dlosses. The gradient op's log_sum is not read: summing
 * again brings a row into the cache, from which it is then read a second time. */
static tw_cuda_tensor add_losses(tw_cuda_builder *builder, const head *chunk, tw_cuda_tensor logits)
{
    tw_dtype dtype = chunk->x.layout.dtype;
    tw_cuda_tensor dlogits = {0};
    if (tw_cuda_is_somewhere(chunk->dlosses))
        dlogits = temporary_logits(builder, chunk, dtype);

    tw_cuda_linear_loss_arguments arguments = {
        .rows = logits.layout.dims[0],
        .label_stride = chunk->labels.layout.strides[0],
        .dloss_stride = chunk->dlosses.layout.strides[0],
        .classes = (int32_t)chunk->classes,
        .pitch = (int32_t)pitch_of(chunk),
    };
    const tw_cuda_place places[] = {logits.place,        chunk->labels.place,  chunk->dlosses.place,
                                    chunk->losses.place, chunk->log_sum.place, dlogits.place};
    tw_cuda_launch launch = {
        .file = "linear_loss.cu",
        .function = "linear_loss",
        .places = places,
        .place_count = TW_CUDA_COUNT_OF(places),
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
    };
    tw_cuda_add_wide_row_launch(builder, launch, dtype, arguments.rows, arguments.pitch);
    return dlogits;
}

static void add_weights_gradient(tw_cuda_builder *builder, const head *chunk,
                                 tw_cuda_tensor dlogits, bool accumulates)
{
    tw_cuda_tensor a = tw_cuda_transposed(chunk->is_transposed ? dlogits : chunk->x);
    tw_cuda_product product = {
        .a = tw_cuda_slice(a, 0, 0, chunk->dweights.layout.dims[0]),
        .b = chunk->is_transposed ? chunk->x : dlogits,
        .c = chunk->dweights,
    };
    if (accumulates)
        product.addend = product.c;
    tw_cuda_add_product(builder, product);
}

/* The chunk's dbias is a matrix of one row, and gets the sums of this chunk alone. */
static void add_chunk(tw_cuda_builder *builder, const head *chunk, bool is_first)
{
    size_t mark = tw_cuda_scratch_mark(builder);
    tw_cuda_tensor dlogits = add_losses(builder, chunk, add_logits(builder, chunk));
    if (tw_cuda_is_somewhere(chunk->dx)) {
        tw_cuda_tensor b = tw_cuda_transposed(chunk->weights);
        tw_cuda_add_product(builder, (tw_cuda_product){.a = dlogits, .b = b, .c = chunk->dx});
    }
    if (tw_cuda_is_somewhere(chunk->dweights))
        add_weights_gradient(builder, chunk, dlogits, !is_first);
    if (tw_cuda_is_somewhere(chunk->dbias))
        tw_cuda_add_sum(builder, tw_cuda_slice(dlogits, 1, 0, chunk->classes), chunk->dbias);
    tw_cuda_reuse_scratch(builder, mark);
}

static void add_head(tw_cuda_builder *builder, const head *given)
{
    head h = add_aligned_head(builder, given);
    int64_t rows = chunk_rows(builder, &h);
    int64_t chunks = tw_cuda_divide_up(h.x.layout.dims[0], rows);

    tw_cuda_tensor dbias = tw_cuda_repeated(h.dbias, 0, 1), dbias_by_chunk = dbias;
    bool joins_dbias = tw_cuda_is_somewhere(dbias) && chunks > 1;
    if (joins_dbias)
        dbias_by_chunk = tw_cuda_temporary(builder, TW_F32, 2, (int64_t[]){chunks, h.classes});
    for (int64_t i = 0; i < chunks; i++) {
        head chunk = chunk_of(h, i * rows, rows);
        chunk.dbias = tw_cuda_slice(dbias_by_chunk, 0, i, 1);
        add_chunk(builder, &chunk, i == 0);
    }

    if (joins_dbias)
        tw_cuda_add_sum(builder, dbias_by_chunk, dbias);
    tw_cuda_add_write_back(builder, h.dx, given->dx);
    tw_cuda_add_write_back(builder, h.dweights, given->dweights);
}

/* ---- The ops ---- */

static head head_with_inputs(const tw_cuda_builder *builder, size_t first)
{
    return (head){
        .x = tw_cuda_input(builder, first + X),
        .weights = tw_cuda_input(builder, first + WEIGHTS),
        .labels = tw_cuda_input(builder, first + LABELS),
        .bias = tw_cuda_input(builder, first + BIAS),
        .classes = builder->node->inputs[first + WEIGHTS].dims[1],
    };
}

static head head_with_gradients(const tw_cuda_builder *builder, size_t first, size_t output)
{
    const tw_linear_gradient_attributes *attributes = builder->node->attributes;
    head h = head_with_inputs(builder, first);
    h.dlosses = tw_cuda_input(builder, first - 1);
    h.is_transposed = attributes->transposed;
    if (attributes->x_gradient)
        h.dx = tw_cuda_output(builder, output++);
    if (attributes->weights_gradient)
        h.dweights = tw_cuda_output(builder, output++);
    if (attributes->bias_gradient)
        h.dbias = tw_cuda_output(builder, output);
    return h;
}

static void build_forward(tw_cuda_builder *builder)
{
    head h = head_with_inputs(builder, FIRST_OF_FORWARD);
    h.losses = tw_cuda_output(builder, 0);
    h.log_sum = tw_cuda_output(builder, 1);
    add_head(builder, &h);
}

static void build_gradient(tw_cuda_builder *builder)
{
    head h = head_with_gradients(builder, FIRST_OF_GRADIENT, 0);
    add_head(builder, &h);
}

static void build_both(tw_cuda_builder *builder)
{
    head h = head_with_gradients(builder, FIRST_OF_BOTH, 1);
    h.losses = tw_cuda_output(builder, 0);
    add_head(builder, &h);
}

TW_CUDA_KERNEL(tw_cuda_linear_cross_entropy_kernel, TW_OP_LINEAR_CROSS_ENTROPY, supports_forward,
               build_forward);
TW_CUDA_KERNEL(tw_cuda_linear_cross_entropy_gradient_kernel, TW_OP_LINEAR_CROSS_ENTROPY_GRADIENT,
               supports_gradient, build_gradient);
TW_CUDA_KERNEL(tw_cuda_linear_cross_entropy_with_gradient_kernel,
               TW_OP_LINEAR_CROSS_ENTROPY_WITH_GRADIENT, supports_both, build_both);
