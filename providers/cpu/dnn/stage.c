#include "dnn/stage.h"

#include "dnn/problem.h"
#include "dnn/strides.h"

tw_stage tw_stage_plan(const tw_device *device, const tw_layout *operand, const tw_layout *copy,
                       bool is_output, size_t *scratch_bytes)
{
    if (operand->dtype == copy->dtype && tw_same_strides(operand, copy))
        return (tw_stage){0};

    const tw_layout *source = is_output ? copy : operand, *target = is_output ? operand : copy;
    int64_t count = tw_span(copy);
    tw_stage stage = {
        .is_copied = true,
        .offset = tw_scratch_reserve(scratch_bytes, (size_t)count * tw_dtype_size(copy->dtype)),
        .moves_blocks = operand->dtype == copy->dtype && count == tw_count_from(copy, 0),
    };
    if (stage.moves_blocks) {
        stage.blocks = tw_cpu_copy_prepare(target, source);
        stage.work = tw_cpu_copy_work(&stage.blocks, device->threads);
        return stage;
    }

    /* An axis that is broadcast in the copy too is not walked along. */
    tw_cpu_order order = tw_stored_order(copy);
    const tw_cpu_vectors *vectors = tw_cpu_vectors_of(device);
    stage.source = tw_cpu_port_for_input(vectors, source, &order, copy->dtype);
    stage.target = tw_cpu_port_for_output(vectors, target, &order, copy->dtype);
    stage.work =
        tw_cpu_work_plan(device->threads, tw_cpu_pieces(count, TW_CPU_TILE), 2 * TW_CPU_TILE);
    return stage;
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
