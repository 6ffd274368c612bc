/* Attention. A task is one block of queries. */
#include <math.h>

#include "attention/scorer.h"
#include "kernels.h"

typedef struct forward_plan {
    tw_cpu_schedule schedule;
    tw_attention_problem problem;
    tw_attention_operand y, log_sum;
    tw_attention_scratch measured;
} forward_plan;

typedef struct workspace {
    tw_attention_scorer scorer;
    tw_attention_panel values, outputs;
} workspace;

static workspace take_workspace(tw_attention_scratch *scratch, const tw_attention_problem *problem,
                                void *const *operands)
{
    workspace space = {.scorer = tw_attention_take_scorer(scratch, problem, operands)};
    space.values = tw_attention_take_by_key(scratch, problem, problem->value_size);
    space.outputs = tw_attention_take_by_query(scratch, problem, problem->value_size);
    return space;
}

static workspace workspace_of(const tw_cpu_share *share)
{
    const forward_plan *plan = share->plan;
    tw_attention_scratch scratch = tw_attention_scratch_of(&plan->measured, share);
    return take_workspace(&scratch, &plan->problem, share->operands);
}

static void survey_mask(const tw_cpu_share *share)
{
    workspace space = workspace_of(share);
    tw_attention_survey(&space.scorer.map, share);
}

static void load_group(workspace *space, int64_t group)
{
    const tw_attention_problem *problem = space->scorer.problem;
    tw_cpu_range keys = {0, problem->keys};
    tw_attention_load_keys(&space->scorer, group, keys);
    tw_attention_load(tw_attention_rows_of(&problem->v, space->scorer.operands, group, keys),
                      space->values.elements, space->values.size);
}

/* The outputs are normalized rather than the weights, of which there are usually more. */
static void attend(const forward_plan *plan, const workspace *space,
                   const tw_attention_block *block)
{
    const tw_attention_problem *problem = &plan->problem;
    const tw_attention_scorer *scorer = &space->scorer;
    int64_t rows = tw_attention_length(block->queries);
    float log_sums[TW_ATTENTION_MAX_BLOCK_ROWS][TW_ATTENTION_LOG_SUM_TERMS];
    float totals[TW_ATTENTION_MAX_BLOCK_ROWS];

    tw_attention_score(scorer, block);
    for (int64_t i = 0; i < rows; i++) {
        tw_attention_row row = tw_attention_draw_row(scorer, block, i);
        float largest = problem->vectors->largest(row.scores, row.width);
        log_sums[i][0] = largest == -INFINITY ? 0 : largest;
        totals[i] = problem->loops->exponentiate(&row, log_sums[i][0]);
    }
    tw_attention_sum_over_keys(problem, block, scorer->scores, space->values, space->outputs);
    for (int64_t i = 0; i < rows; i++) {
        float total = totals[i] == 0 ? 1 : totals[i];
        log_sums[i][1] = logf(total);
        problem->loops->scale(tw_attention_panel_row(space->outputs, i), problem->gain / total,
                              problem->value_size);
    }

    void *const *operands = scorer->operands;
    tw_attention_store(tw_attention_rows_of(&plan->y, operands, block->head, block->queries),
                       space->outputs.elements, space->outputs.size);
    tw_attention_store(tw_attention_rows_of(&plan->log_sum, operands, block->head, block->queries),
                       (const float *)log_sums, TW_ATTENTION_LOG_SUM_TERMS);
}

static void attend_blocks(const tw_cpu_share *share)
{
    const forward_plan *plan = share->plan;
    const tw_attention_problem *problem = &plan->problem;
    workspace space = workspace_of(share);
    int64_t group_tasks = problem->group_size * problem->blocks;

    for (int64_t task = share->begin; task < share->end; task++) {
        if (task == share->begin || task % group_tasks == 0)
            load_group(&space, task / group_tasks);
        int64_t index = tw_attention_zigzag(task % problem->blocks, problem->blocks);
        tw_attention_block block = tw_attention_block_at(problem, task / problem->blocks, index);
        tw_attention_load_queries(&space.scorer, &block);
        block.keys = tw_attention_needed_keys(&space.scorer, &block);
        attend(plan, &space, &block);
    }
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    forward_plan plan = {.problem = tw_attention_problem_of(device, node, 0),
                         .y = tw_attention_operand_at(device, node, node->input_count),
                         .log_sum = tw_attention_operand_at(device, node, node->input_count + 1)};
    const tw_attention_problem *problem = &plan.problem;
    tw_cpu_work work =
        tw_cpu_work_plan(device->threads, problem->heads * problem->blocks,
                         tw_attention_cost(problem, problem->block_rows * problem->keys));
    plan.schedule = (tw_cpu_schedule){
        {{survey_mask, tw_attention_survey_plan(problem, device->threads)}, {attend_blocks, work}}};
    take_workspace(&plan.measured, problem, NULL);
    *out_scratch_bytes = tw_attention_scratch_bytes(&plan.measured, &plan.schedule);
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_attention =
    TW_CPU_KERNEL(TW_OP_ATTENTION, tw_attention_supports, prepare);
