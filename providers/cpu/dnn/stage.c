#include "dnn/stage.h"

#include "dnn/strides.h"
#include "scratch.h"

/* Visits the elements that one of the two layouts, the model, stores. */
static tw_stage plan_move(const tw_device *device, const tw_layout *source, const tw_layout *target,
                          const tw_layout *model)
{
    tw_cpu_order order = tw_stored_order(model);
    int64_t count = tw_cpu_walk_plan(model, &order).count;
    tw_stage stage = {
        .is_copied = true,
        .moves_blocks = source->dtype == target->dtype && count == tw_cpu_count(model),
    };
    if (stage.moves_blocks) {
        stage.blocks = tw_cpu_copy_prepare(target, source);
        stage.work = tw_cpu_copy_work(&stage.blocks, device->threads);
        return stage;
    }

    const tw_cpu_vectors *vectors = tw_cpu_vectors_of(device);
    stage.source = tw_cpu_port_for_input(vectors, source, &order, model->dtype);
    stage.target = tw_cpu_port_for_output(vectors, target, &order, model->dtype);
    stage.work =
        tw_cpu_work_plan(device->threads, tw_cpu_pieces(count, TW_CPU_TILE), 2 * TW_CPU_TILE);
    return stage;
}

tw_stage tw_stage_plan(const tw_device *device, const tw_layout *operand, const tw_layout *copy,
                       bool is_output, size_t *scratch_bytes)
{
    if (operand->dtype == copy->dtype && tw_same_strides(operand, copy))
        return (tw_stage){0};
    tw_stage stage =
        plan_move(device, is_output ? copy : operand, is_output ? operand : copy, copy);
    stage.offset =
        tw_scratch_reserve(scratch_bytes, (size_t)tw_span(copy) * tw_dtype_size(copy->dtype));
    return stage;
}

tw_stage tw_stage_plan_move(const tw_device *device, const tw_layout *source,
                            const tw_layout *target)
{
    return plan_move(device, source, target, target);
}

static void move_blocks(const tw_cpu_share *share)
{
    const tw_stage *stage = share->plan;
    tw_cpu_copy_blocks(&stage->blocks, share->operands[1], share->operands[0], share->begin,
                       share->end);
}

static void move_tiles(const tw_cpu_share *share)
{
    const tw_stage *stage = share->plan;
    tw_cpu_tile buffer;
    for (int64_t tile = share->begin; tile < share->end; tile++) {
        int64_t position = tile * TW_CPU_TILE;
        int64_t count = tw_cpu_min(TW_CPU_TILE, stage->source.walk.count - position);
        const void *elements =
            tw_cpu_port_read(&stage->source, share->operands[0], position, count, &buffer);
        tw_cpu_port_write(&stage->target, share->operands[1], position, count, elements);
    }
}

void tw_stage_move(const tw_stage *stage, void *source, void *target)
{
    if (stage->is_copied)
        tw_cpu_work_run(stage->work, stage->moves_blocks ? move_blocks : move_tiles, stage,
                        (void *[]){source, target}, NULL);
}
