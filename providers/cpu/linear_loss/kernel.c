/* Linear + cross-entropy, its gradient, and both at once. The rows whose labels count are gathered
 * into chunks, so that ignored ones cost nothing and the logits take bounded memory. */
#include <stdlib.h>
#include <string.h>

#include "dnn/strides.h"
#include "kernels.h"
#include "linear_loss/chunk.h"

enum {
    MOST_LOGITS_BYTES = 64 << 20, /* of a chunk, unless one strip of rows has more */
    /* With fewer of either, the logits are small and the decomposition is quicker. For other types
     * it would widen all of the weights, so those have no least number of rows. */
    LEAST_CLASSES = 64,
    LEAST_F32_ROWS = 33,
};

/* How many rows count is known only at launch, so the last chunk is padded to one of these heights.
 * They are the same for every node, which lets oneDNN reuse their code for new shapes. */
static const int64_t lesser_heights[] = {16, 32, 64, 96, 128, 160, 192, 256, 320, 384, 448};

#define LESSER_HEIGHTS (sizeof lesser_heights / sizeof *lesser_heights)

typedef struct head_kernel {
    tw_chunk_plan plan;
    size_t height_count;
    tw_chunk_products heights[LESSER_HEIGHTS + 1]; /* from the shortest to the tallest */
} head_kernel;

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    (void)device;
    tw_head head = tw_head_of(node);
    tw_dtype dtype = head.layouts[TW_HEAD_X].dtype;
    if (dtype != TW_F32 && dtype != TW_BF16 && dtype != TW_F16)
        return tw_cpu_decline(out_reason, "%s takes no float but f32, bf16 and f16", node->op);
    if (head.rows == 0 || head.width == 0)
        return tw_cpu_decline(out_reason, "the features are empty");
    if (head.classes < LEAST_CLASSES || (dtype == TW_F32 && head.rows < LEAST_F32_ROWS))
        return tw_cpu_decline(out_reason, "the logits are too few to gain from chunks");
    if (head.classes > INT32_MAX)
        return tw_cpu_decline(out_reason, "the classes are too many");
    if (!tw_matrix_is_plain(tw_matrix_of(&head.layouts[TW_HEAD_WEIGHTS])))
        return tw_cpu_decline(out_reason, "the weights are neither row-major nor column-major");
    for (size_t i = 0; i < node->output_count; i++)
        if (!tw_cpu_is_dense(&node->outputs[i]))
            return tw_cpu_decline(out_reason, "output %zu of %s is not dense", i, node->op);
    return true;
}

/* ---- Preparing ---- */

/* If every row counts, the chunks are as few as memory allows, and about equal. */
static int64_t tallest_height(const tw_head *head)
{
    int64_t most_rows = TW_CHUNK_MOST_ROWS;
    if (head->has[TW_HEAD_DLOSSES])
        most_rows =
            tw_cpu_min(most_rows, MOST_LOGITS_BYTES / (head->classes * (int64_t)sizeof(float)));
    int64_t strips = tw_cpu_pieces(head->rows, TW_CHUNK_STRIP);
    int64_t chunks = tw_cpu_pieces(strips, tw_cpu_max(most_rows / TW_CHUNK_STRIP, 1));
    return tw_cpu_pieces(strips, chunks) * TW_CHUNK_STRIP;
}

static void release(tw_kernel *handle)
{
    head_kernel *kernel = (head_kernel *)handle;
    for (size_t i = 0; i < kernel->height_count; i++)
        tw_chunk_release(&kernel->heights[i]);
    free(kernel);
}

static tw_code add_height(tw_device *device, head_kernel *kernel, int64_t height,
                          tw_message *out_error)
{
    tw_chunk_products *products = &kernel->heights[kernel->height_count++];
    return tw_chunk_prepare(device, &kernel->plan, height, products, out_error);
}

static size_t scratch_bytes(const head_kernel *kernel)
{
    int64_t most = 0;
    for (size_t i = 0; i < kernel->height_count; i++) {
        most = tw_cpu_max(most, (int64_t)kernel->heights[i].whole.scratch_bytes);
        most = tw_cpu_max(most, (int64_t)kernel->heights[i].last.scratch_bytes);
    }
    return kernel->plan.offsets.products + (size_t)most;
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    head_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return tw_cpu_out_of_memory(out_error);
    tw_head head = tw_head_of(node);
    int64_t tallest = tallest_height(&head);
    kernel->plan = tw_chunk_plan_of(device, &head, tallest);

    tw_code code = TW_OK;
    for (size_t i = 0; code == TW_OK && i < LESSER_HEIGHTS && lesser_heights[i] < tallest; i++)
        code = add_height(device, kernel, lesser_heights[i], out_error);
    if (code == TW_OK)
        code = add_height(device, kernel, tallest, out_error);
    if (code != TW_OK) {
        release((tw_kernel *)kernel);
        return code;
    }
    *out_kernel = (tw_kernel *)kernel;
    *out_scratch_bytes = scratch_bytes(kernel);
    return TW_OK;
}

/* ---- Launching. From here on, operands go by role. ---- */

/* The row's label, or -1 if it is ignored. */
static int32_t label_of(const tw_head *head, void *const *operands, int64_t row)
{
    const int64_t *labels = operands[TW_HEAD_LABELS];
    int64_t label = labels[row * head->layouts[TW_HEAD_LABELS].strides[0]];
    return label >= 0 && label < head->classes ? (int32_t)label : -1;
}

static float dloss_of(const tw_head *head, void *const *operands, int64_t row)
{
    const float *dlosses = operands[TW_HEAD_DLOSSES];
    return dlosses ? dlosses[row * head->layouts[TW_HEAD_DLOSSES].strides[0]] : 0;
}

/* Clears some consecutive elements of an output, if the head has it. */
static void clear(const tw_head *head, void *const *operands, tw_head_role role, int64_t first,
                  int64_t count)
{
    size_t size = tw_dtype_size(head->layouts[role].dtype);
    if (head->has[role])
        memset((char *)operands[role] + first * size, 0, count * size);
}

static void clear_ignored_rows(const tw_cpu_share *share)
{
    const tw_head *head = share->plan;
    for (int64_t row = share->begin; row < share->end; row++) {
        if (label_of(head, share->operands, row) >= 0)
            continue;
        clear(head, share->operands, TW_HEAD_LOSSES, row, 1);
        clear(head, share->operands, TW_HEAD_LOG_SUM, row, 1);
        clear(head, share->operands, TW_HEAD_DX, row * head->width, head->width);
    }
}

/* Fills a chunk with the next rows that count. Returns the row to go on from. */
static int64_t take_rows(const head_kernel *kernel, void *const *operands, int64_t row,
                         tw_chunk_rows *out_rows)
{
    const tw_head *head = &kernel->plan.head;
    int64_t tallest = kernel->heights[kernel->height_count - 1].height;
    int64_t count = 0;
    for (; row < head->rows && count < tallest; row++) {
        int32_t label = label_of(head, operands, row);
        if (label < 0)
            continue;
        out_rows->positions[count] = row;
        out_rows->labels[count] = label;
        out_rows->dlosses[count++] = dloss_of(head, operands, row);
    }
    out_rows->count = count;
    return row;
}

/* Pads the rows to the least height that holds them, and returns its products. */
static const tw_chunk_products *pad_rows(const head_kernel *kernel, tw_chunk_rows *rows)
{
    const tw_chunk_products *products = kernel->heights;
    while (products->height < rows->count)
        products++;
    rows->height = products->height;
    for (int64_t row = rows->count; row < rows->height; row++) {
        rows->labels[row] = -1;
        rows->dlosses[row] = 0;
    }
    return products;
}

static tw_code launch(tw_kernel *handle, void *const *given, void *scratch, tw_stream *stream,
                      tw_message *out_error)
{
    (void)stream;
    const head_kernel *kernel = (const head_kernel *)handle;
    const tw_head *head = &kernel->plan.head;
    void *operands[TW_HEAD_ROLES];
    for (int role = 0; role < TW_HEAD_ROLES; role++)
        operands[role] = head->has[role] ? given[head->positions[role]] : NULL;

    int64_t row_cost = head->has[TW_HEAD_DX] ? head->width : 1;
    tw_cpu_work_run(tw_cpu_work_plan(kernel->plan.threads, head->rows, row_cost),
                    clear_ignored_rows, head, operands, NULL);

    tw_chunk_rows rows;
    int64_t next_row = take_rows(kernel, operands, 0, &rows);
    if (rows.count == 0) {
        clear(head, operands, TW_HEAD_DWEIGHTS, 0, head->classes * head->width);
        clear(head, operands, TW_HEAD_DBIAS, 0, head->classes);
    }
    for (bool is_first = true; rows.count > 0; is_first = false) {
        const tw_chunk_products *products = pad_rows(kernel, &rows);
        tw_chunk chunk = {&kernel->plan, products, &rows, operands, scratch, is_first};
        tw_code code = tw_chunk_run(&chunk, out_error);
        if (code != TW_OK)
            return code;
        next_row = take_rows(kernel, operands, next_row, &rows);
    }
    return TW_OK;
}

#define DEFINITION(op) TW_CPU_CUSTOM_KERNEL(op, supports, prepare, launch, release)

const tw_kernel_def tw_cpu_linear_cross_entropy = DEFINITION(TW_OP_LINEAR_CROSS_ENTROPY);
const tw_kernel_def tw_cpu_linear_cross_entropy_gradient =
    DEFINITION(TW_OP_LINEAR_CROSS_ENTROPY_GRADIENT);
const tw_kernel_def tw_cpu_linear_cross_entropy_with_gradient =
    DEFINITION(TW_OP_LINEAR_CROSS_ENTROPY_WITH_GRADIENT);
