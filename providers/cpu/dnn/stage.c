#include "dnn/stage.h"

#include "dnn/problem.h"
#include "dnn/strides.h"

tw_stage tw_stage_plan(const tw_device *device, const tw_layout *operand, const tw_layout *copy,
                       bool is_output, size_t *scratch_bytes)
{
    if (operand->dtype == copy->dtype && tw_same_strides(operand, copy))
        return (tw_stage){0};

    /* An axis that is broadcast in the copy too is not walked along. */
    tw_cpu_order order = tw_stored_order(copy);
    const tw_cpu_vectors *vectors = tw_cpu_vectors_of(device);
    int64_t count = tw_span(copy);
    return (tw_stage){
        .is_copied = true,
        .offset = tw_scratch_reserve(scratch_bytes, (size_t)count * tw_dtype_size(copy->dtype)),
        .source = tw_cpu_port_for_input(vectors, is_output ? copy : operand, &order, copy->dtype),
        .target = tw_cpu_port_for_output(vectors, is_output ? operand : copy, &order, copy->dtype),
        .work =
            tw_cpu_work_plan(device->threads, tw_cpu_pieces(count, TW_CPU_TILE), 2 * TW_CPU_TILE),
    };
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
        tw_cpu_work_run(stage->work, move_tiles, stage, (void *[]){source, target}, NULL);
}
