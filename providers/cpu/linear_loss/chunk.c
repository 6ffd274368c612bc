#include "linear_loss/chunk.h"

#include <math.h>
#include <string.h>

#include "scratch.h"

enum {
    /* Fewer classes make a thread's products inefficient, and more leave its caches. */
    SLAB_CLASSES_PER_THREAD = 1024,
    MOST_SLAB_CLASSES = 16384,
    /* In the units of tw_cpu_work_plan. */
    EXPONENTIAL_COST = 4,
    MOVE_COST = 2,
};

_Static_assert(TW_CHUNK_BLOCK_CLASSES <= TW_CPU_TILE, "a block's biases are read as one tile");

static int64_t block_count(int64_t classes)
{
    return tw_cpu_pieces(classes, TW_CHUNK_BLOCK_CLASSES);
}

/* ---- Planning ---- */

/* Slabs are whole blocks, and as equal as that allows. */
static int64_t choose_slab_classes(int64_t classes, int threads)
{
    int64_t most = tw_cpu_min((int64_t)threads * SLAB_CLASSES_PER_THREAD, MOST_SLAB_CLASSES);
    int64_t blocks = tw_cpu_pieces(block_count(classes), tw_cpu_pieces(classes, most));
    return blocks * TW_CHUNK_BLOCK_CLASSES;
}

static void plan_ports(const tw_cpu_vectors *vectors, tw_chunk_plan *plan)
{
    const tw_head *head = &plan->head;
    const tw_layout *x = &head->layouts[TW_HEAD_X], *bias = &head->layouts[TW_HEAD_BIAS];
    tw_cpu_order by_rows = tw_cpu_order_lines(x, 1);
    plan->x = tw_cpu_port_for_input(vectors, x, &by_rows, tw_head_product_type(head));
    if (head->has[TW_HEAD_DX])
        plan->dx = tw_cpu_port_for_output(vectors, &head->layouts[TW_HEAD_DX], &by_rows, TW_F32);
    if (head->has[TW_HEAD_BIAS]) {
        tw_cpu_order by_class = tw_cpu_order_lines(bias, 0);
        plan->bias = tw_cpu_port_for_input(vectors, bias, &by_class, TW_F32);
    }
}

static void plan_scratch(tw_chunk_plan *plan, int64_t height)
{
    const tw_head *head = &plan->head;
    bool has_gradients = head->has[TW_HEAD_DLOSSES];
    /* The bytes of one element for each row. */
    size_t wide = (size_t)height * sizeof(float);
    size_t narrow = (size_t)height * tw_dtype_size(tw_head_product_type(head));
    size_t width = (size_t)head->width, blocks = (size_t)block_count(head->classes);
    size_t slab = (size_t)plan->slab_classes;

    size_t total = 0;
    plan->offsets.x = tw_scratch_reserve(&total, narrow * width);
    plan->offsets.dx = tw_scratch_reserve(&total, head->has[TW_HEAD_DX] ? wide * width : 0);
    plan->offsets.scores =
        tw_scratch_reserve(&total, wide * (has_gradients ? (size_t)head->classes : slab));
    plan->offsets.levels = tw_scratch_reserve(&total, wide * blocks);
    plan->offsets.sums = tw_scratch_reserve(&total, wide * blocks);
    plan->offsets.dlogits = tw_scratch_reserve(&total, has_gradients ? narrow * slab : 0);
    plan->offsets.products = total;
}

tw_chunk_plan tw_chunk_plan_of(const tw_device *device, const tw_head *head, int64_t height)
{
    const tw_cpu_vectors *vectors = tw_cpu_vectors_of(device);
    tw_dtype product_type = tw_head_product_type(head);
    tw_chunk_plan plan = {
        .head = *head,
        .threads = device->threads,
        .loops = TW_CPU_TABLE_OF(device, tw_cpu_chunk_loops),
        .narrow = product_type == TW_F32 ? NULL : vectors->from_f32[product_type],
        .slab_classes = choose_slab_classes(head->classes, device->threads),
    };
    plan_ports(vectors, &plan);
    plan_scratch(&plan, height);
    return plan;
}

tw_code tw_chunk_prepare(tw_device *device, const tw_chunk_plan *plan, int64_t height,
                         tw_chunk_products *out_products, tw_message *out_error)
{
    *out_products = (tw_chunk_products){.height = height};
    const tw_head *head = &plan->head;
    int64_t last_classes = (head->classes - 1) % plan->slab_classes + 1;
    tw_code code =
        tw_slab_prepare(device, head, height, last_classes, &out_products->last, out_error);
    if (code != TW_OK || last_classes == head->classes)
        return code;
    return tw_slab_prepare(device, head, height, plan->slab_classes, &out_products->whole,
                           out_error);
}

void tw_chunk_release(const tw_chunk_products *products)
{
    tw_slab_release(&products->whole);
    tw_slab_release(&products->last);
}

/* ---- Passes over rows, whose plan is the chunk ---- */

static float *floats_at(const tw_chunk *chunk, size_t offset)
{
    return (float *)(chunk->scratch + offset);
}

static void share_out(const tw_chunk *chunk, tw_cpu_worker *worker, const void *plan, int64_t tasks,
                      int64_t task_cost)
{
    tw_cpu_work work = tw_cpu_work_plan(chunk->plan->threads, tasks, task_cost);
    tw_cpu_work_run(work, worker, plan, chunk->operands, chunk->scratch);
}

/* Padding gets zeros. */
static void gather_x(const tw_cpu_share *share)
{
    const tw_chunk *chunk = share->plan;
    const tw_chunk_plan *plan = chunk->plan;
    int64_t width = plan->head.width;
    size_t size = tw_dtype_size(tw_head_product_type(&plan->head));
    tw_cpu_tile buffer;

    for (int64_t row = share->begin; row < share->end; row++) {
        char *gathered = chunk->scratch + plan->offsets.x + row * width * size;
        if (row >= chunk->rows->count) {
            memset(gathered, 0, width * size);
            continue;
        }
        for (int64_t done = 0; done < width; done += TW_CPU_TILE) {
            int64_t count = tw_cpu_min(width - done, TW_CPU_TILE);
            int64_t position = chunk->rows->positions[row] * width + done;
            const void *elements =
                tw_cpu_port_read(&plan->x, chunk->operands[TW_HEAD_X], position, count, &buffer);
            memcpy(gathered + done * size, elements, count * size);
        }
    }
}

static void merge_strips(const tw_cpu_share *share)
{
    const tw_chunk *chunk = share->plan;
    const tw_chunk_plan *plan = chunk->plan;
    for (int64_t strip = share->begin; strip < share->end; strip++)
        plan->loops->merge(floats_at(chunk, plan->offsets.levels),
                           floats_at(chunk, plan->offsets.sums), block_count(plan->head.classes),
                           strip * TW_CHUNK_STRIP, chunk->rows);
}

static void write_losses(const tw_chunk *chunk)
{
    const tw_chunk_rows *rows = chunk->rows;
    float *losses = chunk->operands[TW_HEAD_LOSSES], *log_sums = chunk->operands[TW_HEAD_LOG_SUM];
    for (int64_t row = 0; row < rows->count; row++) {
        float logarithm = logf(rows->sums[row]);
        /* In this order a small loss is not lost in large logits. */
        losses[rows->positions[row]] = rows->largest[row] - rows->label_logits[row] + logarithm;
        if (log_sums)
            log_sums[rows->positions[row]] = rows->largest[row] + logarithm;
    }
}

static void scatter_dx(const tw_cpu_share *share)
{
    const tw_chunk *chunk = share->plan;
    const tw_chunk_plan *plan = chunk->plan;
    const float *dx = floats_at(chunk, plan->offsets.dx);
    int64_t width = plan->head.width, height = chunk->rows->height;
    tw_cpu_tile buffer;

    for (int64_t row = share->begin; row < share->end; row++) {
        for (int64_t done = 0; done < width; done += TW_CPU_TILE) {
            int64_t count = tw_cpu_min(width - done, TW_CPU_TILE);
            for (int64_t i = 0; i < count; i++)
                buffer.f32[i] = dx[(done + i) * height + row];
            int64_t position = chunk->rows->positions[row] * width + done;
            tw_cpu_port_write(&plan->dx, chunk->operands[TW_HEAD_DX], position, count, buffer.f32);
        }
    }
}

/* ---- Passes over the blocks of a slab, whose plan is the slab ---- */

typedef struct slab {
    const tw_chunk *chunk;
    int64_t first_class, classes;
    const tw_slab_products *products;
    tw_slab_operands operands;
} slab;

/* NULL if the head has no such operand. */
static void *address_of_class(const tw_chunk *chunk, tw_head_role role, int64_t index)
{
    const tw_head *head = &chunk->plan->head;
    if (!head->has[role])
        return NULL;
    const tw_layout *layout = &head->layouts[role];
    return (char *)chunk->operands[role] +
           index * layout->strides[0] * tw_dtype_size(layout->dtype);
}

static slab slab_from(const tw_chunk *chunk, int64_t first_class)
{
    const tw_chunk_plan *plan = chunk->plan;
    int64_t left = plan->head.classes - first_class;
    /* With no second sweep to read them, all slabs' scores share one place. */
    int64_t kept_classes = plan->head.has[TW_HEAD_DLOSSES] ? first_class : 0;
    tw_slab_operands operands = {
        .x = chunk->scratch + plan->offsets.x,
        .weights = address_of_class(chunk, TW_HEAD_WEIGHTS, first_class),
        .logits = floats_at(chunk, plan->offsets.scores) + kept_classes * chunk->rows->height,
        .dlogits = chunk->scratch + plan->offsets.dlogits,
        .dx = chunk->scratch + plan->offsets.dx,
        .dweights = address_of_class(chunk, TW_HEAD_DWEIGHTS, first_class),
        .scratch = chunk->scratch + plan->offsets.products,
    };
    return (slab){
        .chunk = chunk,
        .first_class = first_class,
        .classes = tw_cpu_min(left, plan->slab_classes),
        .products = left > plan->slab_classes ? &chunk->products->whole : &chunk->products->last,
        .operands = operands,
    };
}

static tw_chunk_block block_of(const slab *part, int64_t index)
{
    const tw_chunk *chunk = part->chunk;
    int64_t height = chunk->rows->height;
    int64_t skipped = index * TW_CHUNK_BLOCK_CLASSES;
    int64_t statistics = (block_count(part->first_class) + index) * height;
    return (tw_chunk_block){
        .first_class = part->first_class + skipped,
        .classes = tw_cpu_min(part->classes - skipped, TW_CHUNK_BLOCK_CLASSES),
        .scores = (float *)part->operands.logits + skipped * height,
        .levels = floats_at(chunk, chunk->plan->offsets.levels) + statistics,
        .sums = floats_at(chunk, chunk->plan->offsets.sums) + statistics,
    };
}

static void exponentiate_blocks(const tw_cpu_share *share)
{
    static const float zeros[TW_CHUNK_BLOCK_CLASSES];
    const slab *part = share->plan;
    const tw_chunk_plan *plan = part->chunk->plan;
    tw_cpu_tile buffer;
    for (int64_t index = share->begin; index < share->end; index++) {
        tw_chunk_block block = block_of(part, index);
        const float *biases = zeros;
        if (plan->head.has[TW_HEAD_BIAS])
            biases = tw_cpu_port_read(&plan->bias, share->operands[TW_HEAD_BIAS], block.first_class,
                                      block.classes, &buffer);
        plan->loops->exponentiate(&block, biases, part->chunk->rows);
    }
}

/* Done just before the product adds to them, this also brings them into the cache. */
static void clear_dweights(const tw_chunk *chunk, const tw_chunk_block *block)
{
    const tw_head *head = &chunk->plan->head;
    float *dweights = address_of_class(chunk, TW_HEAD_DWEIGHTS, block->first_class);
    if (head->layouts[TW_HEAD_DWEIGHTS].strides[0] == head->width) {
        memset(dweights, 0, block->classes * head->width * sizeof(float));
        return;
    }
    for (int64_t feature = 0; feature < head->width; feature++)
        memset(dweights + feature * head->classes, 0, block->classes * sizeof(float));
}

static void differentiate_blocks(const tw_cpu_share *share)
{
    const slab *part = share->plan;
    const tw_chunk *chunk = part->chunk;
    const tw_head *head = &chunk->plan->head;
    size_t block_bytes =
        TW_CHUNK_BLOCK_CLASSES * chunk->rows->height * tw_dtype_size(tw_head_product_type(head));
    float unwanted[TW_CHUNK_BLOCK_CLASSES] = {0};

    for (int64_t index = share->begin; index < share->end; index++) {
        tw_chunk_block block = block_of(part, index);
        float *dbiases = address_of_class(chunk, TW_HEAD_DBIAS, block.first_class);
        if (chunk->is_first && dbiases)
            memset(dbiases, 0, block.classes * sizeof(float));
        if (chunk->is_first && head->has[TW_HEAD_DWEIGHTS])
            clear_dweights(chunk, &block);
        chunk->plan->loops->differentiate(&block, chunk->rows, chunk->plan->narrow,
                                          (char *)part->operands.dlogits + index * block_bytes,
                                          dbiases ? dbiases : unwanted);
    }
}

/* ---- The sweeps ---- */

static tw_code find_losses(const tw_chunk *chunk, tw_message *out_error)
{
    const tw_chunk_plan *plan = chunk->plan;
    int64_t height = chunk->rows->height;
    for (int64_t first = 0; first < plan->head.classes; first += plan->slab_classes) {
        slab part = slab_from(chunk, first);
        tw_code code = tw_slab_find_logits(part.products, &part.operands, out_error);
        if (code != TW_OK)
            return code;
        share_out(chunk, exponentiate_blocks, &part, block_count(part.classes),
                  height * TW_CHUNK_BLOCK_CLASSES * EXPONENTIAL_COST);
    }
    share_out(chunk, merge_strips, chunk, height / TW_CHUNK_STRIP,
              block_count(plan->head.classes) * TW_CHUNK_STRIP * EXPONENTIAL_COST);
    if (plan->head.has[TW_HEAD_LOSSES])
        write_losses(chunk);
    return TW_OK;
}

/* It starts from the last slab, whose scores and weights may still be in the cache. */
static tw_code find_gradients(const tw_chunk *chunk, tw_message *out_error)
{
    const tw_chunk_plan *plan = chunk->plan;
    if (plan->head.has[TW_HEAD_DX])
        memset(floats_at(chunk, plan->offsets.dx), 0,
               plan->head.width * chunk->rows->height * sizeof(float));

    for (int64_t index = tw_cpu_pieces(plan->head.classes, plan->slab_classes); index-- > 0;) {
        slab part = slab_from(chunk, index * plan->slab_classes);
        share_out(chunk, differentiate_blocks, &part, block_count(part.classes),
                  chunk->rows->height * TW_CHUNK_BLOCK_CLASSES * MOVE_COST);
        tw_code code = tw_slab_add_gradients(part.products, &part.operands, out_error);
        if (code != TW_OK)
            return code;
    }
    if (plan->head.has[TW_HEAD_DX])
        share_out(chunk, scatter_dx, chunk, chunk->rows->count, plan->head.width * MOVE_COST);
    return TW_OK;
}

tw_code tw_chunk_run(const tw_chunk *chunk, tw_message *out_error)
{
    const tw_head *head = &chunk->plan->head;
    share_out(chunk, gather_x, chunk, chunk->rows->height, head->width * MOVE_COST);
    tw_code code = find_losses(chunk, out_error);
    if (code != TW_OK || !head->has[TW_HEAD_DLOSSES])
        return code;
    return find_gradients(chunk, out_error);
}
