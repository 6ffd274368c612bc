/* Attention's gradient, which scores each block again.
 *
 * dq is a sum over keys, and dk and dv are sums over queries. Where there are groups enough for the
 * threads, a task is one group and makes all three. Otherwise one pass makes dq a block at a time,
 * and another makes dk and dv a tile of keys at a time. That repeats two products of the five, but
 * needs no partial sums, and adds the same terms in the same order.
 *
 * Softmax's gradient needs each row's total of weights times their gradients. It equals dy . y, but
 * y may have been rounded to a half, so the row is summed instead. */
#include <string.h>

#include "attention/scorer.h"
#include "kernels.h"

enum {
    LOG_SUM_INPUT = 1,
    DY_INPUT = 2,
    FIRST_ATTENTION_INPUT = 3,
};

enum {
    DQ_OUTPUT,
    DK_OUTPUT,
    DV_OUTPUT,
    DMASK_OUTPUT,
};

/* The time of each method, as a multiple of the forward pass's. */
enum {
    ONE_PASS_COST = 2,
    TWO_PASS_COST = 3,
};

typedef struct gradient_plan {
    tw_cpu_schedule schedule;
    tw_attention_problem problem;
    tw_attention_operand log_sum, dy, dq, dk, dv, dmask;
    bool gives_dmask;
    tw_attention_scratch measured;
} gradient_plan;

/* ---- Scratch ---- */

typedef struct workspace {
    const gradient_plan *plan;
    tw_attention_scorer scorer; /* its scores become the weights */
    tw_attention_panel keys, value_tiles, dy;
    tw_attention_panel dscores, dq, dk, dv;
    float *probabilities; /* of one row */

    /* Shared: what the pass by blocks leaves for the pass by tiles. */
    tw_cpu_range *needed_keys; /* of each block */
    float *totals;             /* of each query */
} workspace;

static workspace take_workspace(tw_attention_scratch *scratch, const gradient_plan *plan,
                                void *const *operands)
{
    const tw_attention_problem *problem = &plan->problem;
    workspace space = {plan, .scorer = tw_attention_take_scorer(scratch, problem, operands)};
    space.keys = tw_attention_take_by_key(scratch, problem, problem->key_size);
    space.value_tiles = tw_attention_take_by_key(scratch, problem, problem->value_size);
    space.dy = tw_attention_take_by_query(scratch, problem, problem->value_size);
    space.dscores = tw_attention_take_pairs(scratch, problem);
    space.dq = tw_attention_take_by_query(scratch, problem, problem->key_size);
    space.dk = tw_attention_take_by_key(scratch, problem, problem->key_size);
    space.dv = tw_attention_take_by_key(scratch, problem, problem->value_size);
    space.probabilities =
        tw_attention_take_floats(&scratch->own, tw_attention_padded(problem->keys));
    space.needed_keys = tw_attention_take(&scratch->shared, problem->heads * problem->blocks,
                                          sizeof *space.needed_keys);
    space.totals = tw_attention_take_floats(&scratch->shared, problem->heads * problem->queries);
    return space;
}

static workspace workspace_of(const tw_cpu_share *share)
{
    const gradient_plan *plan = share->plan;
    tw_attention_scratch scratch = tw_attention_scratch_of(&plan->measured, share);
    return take_workspace(&scratch, plan, share->operands);
}

static tw_cpu_range *needed_keys_of(const workspace *space, const tw_attention_block *block)
{
    return &space->needed_keys[block->head * space->plan->problem.blocks + block->index];
}

/* ---- Loading ---- */

static tw_attention_matrix rows_of(const workspace *space, const tw_attention_operand *operand,
                                   int64_t head, tw_cpu_range rows)
{
    return tw_attention_rows_of(operand, space->scorer.operands, head, rows);
}

static void load_tiles(workspace *space, int64_t group, tw_cpu_range keys)
{
    tw_attention_load_keys(&space->scorer, group, keys);
    tw_attention_load_tiles(rows_of(space, &space->plan->problem.v, group, keys),
                            space->value_tiles, keys.begin);
}

static void load_group(workspace *space, int64_t group)
{
    const tw_attention_problem *problem = &space->plan->problem;
    tw_cpu_range keys = {0, problem->keys};
    tw_attention_load(rows_of(space, &problem->k, group, keys), space->keys.elements,
                      space->keys.size);
    load_tiles(space, group, keys);
}

static void load_block(const workspace *space, const tw_attention_block *block)
{
    tw_attention_load_queries(&space->scorer, block);
    tw_attention_load(rows_of(space, &space->plan->dy, block->head, block->queries),
                      space->dy.elements, space->dy.size);
}

/* ---- The steps ---- */

/* Makes a loaded block's weights and the gradients of its scores. Whole rows yield their totals,
 * and parts of rows read them. */
static void differentiate_scores(const workspace *space, const tw_attention_block *block,
                                 bool has_whole_rows)
{
    const tw_attention_problem *problem = &space->plan->problem;
    float *totals = space->totals + block->head * problem->queries + block->queries.begin;
    float log_sums[TW_ATTENTION_MAX_BLOCK_ROWS][TW_ATTENTION_LOG_SUM_TERMS];
    tw_attention_load(rows_of(space, &space->plan->log_sum, block->head, block->queries),
                      (float *)log_sums, TW_ATTENTION_LOG_SUM_TERMS);

    tw_attention_score(&space->scorer, block);
    tw_attention_pair_up(problem, block, space->dy, space->value_tiles, space->dscores);
    for (int64_t i = 0; i < tw_attention_length(block->queries); i++) {
        tw_attention_row row = tw_attention_draw_row(&space->scorer, block, i);
        float *gradients = tw_attention_panel_row(space->dscores, i) + block->keys.begin;
        float total = problem->loops->weigh(&row, log_sums[i], problem->gain, space->probabilities,
                                            gradients);
        if (has_whole_rows)
            totals[i] = total;
        problem->loops->center(gradients, space->probabilities, totals[i], row.width);
    }
}

static void store_dmask(const workspace *space, const tw_attention_block *block)
{
    tw_attention_matrix dmask = rows_of(space, &space->plan->dmask, block->head, block->queries);
    for (int64_t i = 0; i < dmask.rows; i++) {
        float *row = tw_attention_panel_row(space->dscores, i);
        memset(row, 0, block->keys.begin * sizeof(float));
        memset(row + block->keys.end, 0, (dmask.columns - block->keys.end) * sizeof(float));
    }
    tw_attention_store(dmask, space->dscores.elements, space->dscores.size);
}

/* Stores the outputs that have a row for each query, given the loaded group. Returns the block. */
static tw_attention_block differentiate_queries(const workspace *space, int64_t head, int64_t index)
{
    const gradient_plan *plan = space->plan;
    const tw_attention_problem *problem = &plan->problem;
    tw_attention_block block = tw_attention_block_at(problem, head, index);
    load_block(space, &block);
    block.keys = tw_attention_needed_keys(&space->scorer, &block);
    differentiate_scores(space, &block, true);

    tw_attention_matrix dq = rows_of(space, &plan->dq, head, block.queries);
    tw_attention_sum_over_keys(problem, &block, space->dscores, space->keys, space->dq);
    problem->loops->scale(space->dq.elements, problem->scale, dq.rows * dq.columns);
    tw_attention_store(dq, space->dq.elements, space->dq.size);
    if (plan->gives_dmask)
        store_dmask(space, &block);
    return block;
}

static void clear_key_sums(const workspace *space, tw_cpu_range keys)
{
    size_t column_bytes = tw_attention_length(keys) * sizeof(float);
    memset(tw_attention_panel_row(space->dk, keys.begin), 0, column_bytes * space->dk.size);
    memset(tw_attention_panel_row(space->dv, keys.begin), 0, column_bytes * space->dv.size);
}

static void add_to_key_sums(const workspace *space, const tw_attention_block *block)
{
    const tw_attention_problem *problem = &space->plan->problem;
    tw_attention_add_over_queries(problem, block, space->dscores, space->scorer.queries, space->dk);
    tw_attention_add_over_queries(problem, block, space->scorer.scores, space->dy, space->dv);
}

static void store_key_sums(const workspace *space, int64_t group, tw_cpu_range keys)
{
    tw_attention_store(rows_of(space, &space->plan->dk, group, keys),
                       tw_attention_panel_row(space->dk, keys.begin), space->dk.size);
    tw_attention_store(rows_of(space, &space->plan->dv, group, keys),
                       tw_attention_panel_row(space->dv, keys.begin), space->dv.size);
}

/* ---- The passes ---- */

static void survey_mask(const tw_cpu_share *share)
{
    workspace space = workspace_of(share);
    tw_attention_survey(&space.scorer.map, share);
}

static void differentiate_groups(const tw_cpu_share *share)
{
    workspace space = workspace_of(share);
    const tw_attention_problem *problem = &space.plan->problem;
    int64_t group_blocks = problem->group_size * problem->blocks;
    tw_cpu_range keys = {0, problem->keys};

    for (int64_t group = share->begin; group < share->end; group++) {
        load_group(&space, group);
        clear_key_sums(&space, keys);
        for (int64_t i = group * group_blocks; i < (group + 1) * group_blocks; i++) {
            tw_attention_block block =
                differentiate_queries(&space, i / problem->blocks, i % problem->blocks);
            add_to_key_sums(&space, &block);
        }
        store_key_sums(&space, group, keys);
    }
}

static void differentiate_blocks(const tw_cpu_share *share)
{
    workspace space = workspace_of(share);
    const tw_attention_problem *problem = &space.plan->problem;
    int64_t group_blocks = problem->group_size * problem->blocks;

    for (int64_t task = share->begin; task < share->end; task++) {
        if (task == share->begin || task % group_blocks == 0)
            load_group(&space, task / group_blocks);
        int64_t index = tw_attention_zigzag(task % problem->blocks, problem->blocks);
        tw_attention_block block = differentiate_queries(&space, task / problem->blocks, index);
        *needed_keys_of(&space, &block) = block.keys;
    }
}

static void differentiate_tile(workspace *space, int64_t group, tw_cpu_range keys)
{
    const tw_attention_problem *problem = &space->plan->problem;
    int64_t group_blocks = problem->group_size * problem->blocks;

    load_tiles(space, group, keys);
    clear_key_sums(space, keys);
    for (int64_t i = group * group_blocks; i < (group + 1) * group_blocks; i++) {
        tw_attention_block block =
            tw_attention_block_at(problem, i / problem->blocks, i % problem->blocks);
        tw_cpu_range needed = *needed_keys_of(space, &block);
        block.keys.begin = tw_cpu_max(needed.begin, keys.begin);
        block.keys.end = tw_cpu_min(needed.end, keys.end);
        if (block.keys.begin >= block.keys.end)
            continue;
        load_block(space, &block);
        differentiate_scores(space, &block, false);
        add_to_key_sums(space, &block);
    }
    store_key_sums(space, group, keys);
}

static void differentiate_tiles(const tw_cpu_share *share)
{
    workspace space = workspace_of(share);
    const tw_attention_problem *problem = &space.plan->problem;
    int64_t tiles = tw_cpu_pieces(problem->keys, TW_ATTENTION_TILE);

    for (int64_t task = share->begin; task < share->end; task++) {
        int64_t begin = tw_attention_zigzag(task % tiles, tiles) * TW_ATTENTION_TILE;
        tw_cpu_range keys = {begin, tw_cpu_min(begin + TW_ATTENTION_TILE, problem->keys)};
        differentiate_tile(&space, task / tiles, keys);
    }
}

/* ---- Planning ---- */

/* The work of one pass over all scores. */
static tw_cpu_work divide(const tw_attention_problem *problem, int threads, int64_t tasks)
{
    int64_t scores = problem->heads * problem->queries * problem->keys;
    return tw_cpu_work_plan(threads, tasks,
                            ONE_PASS_COST * tw_attention_cost(problem, scores / tasks));
}

/* The fraction of the work that the busiest worker does. */
static double longest_share(tw_cpu_work work)
{
    return (double)tw_cpu_pieces(work.tasks, work.workers) / (double)work.tasks;
}

static tw_cpu_schedule choose_passes(const tw_attention_problem *problem, int threads)
{
    int64_t tiles = problem->groups * tw_cpu_pieces(problem->keys, TW_ATTENTION_TILE);
    tw_cpu_pass survey = {survey_mask, tw_attention_survey_plan(problem, threads)};
    tw_cpu_pass by_group = {differentiate_groups, divide(problem, threads, problem->groups)};
    tw_cpu_pass by_block = {differentiate_blocks,
                            divide(problem, threads, problem->heads * problem->blocks)};
    tw_cpu_pass by_tile = {differentiate_tiles, divide(problem, threads, tiles)};

    double mean_share = (longest_share(by_block.work) + longest_share(by_tile.work)) / 2;
    if (TWO_PASS_COST * mean_share < ONE_PASS_COST * longest_share(by_group.work))
        return (tw_cpu_schedule){{survey, by_block, by_tile}};
    return (tw_cpu_schedule){{survey, by_group}};
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    size_t outputs = node->input_count;
    gradient_plan plan = {
        .problem = tw_attention_problem_of(device, node, FIRST_ATTENTION_INPUT),
        .log_sum = tw_attention_operand_at(device, node, LOG_SUM_INPUT),
        .dy = tw_attention_operand_at(device, node, DY_INPUT),
        .dq = tw_attention_operand_at(device, node, outputs + DQ_OUTPUT),
        .dk = tw_attention_operand_at(device, node, outputs + DK_OUTPUT),
        .dv = tw_attention_operand_at(device, node, outputs + DV_OUTPUT),
        .gives_dmask = node->output_count > DMASK_OUTPUT,
    };
    if (plan.gives_dmask)
        plan.dmask = tw_attention_operand_at(device, node, outputs + DMASK_OUTPUT);
    plan.schedule = choose_passes(&plan.problem, device->threads);
    take_workspace(&plan.measured, &plan, NULL);
    *out_scratch_bytes = tw_attention_scratch_bytes(&plan.measured, &plan.schedule);
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_attention_gradient =
    TW_CPU_KERNEL(TW_OP_ATTENTION_GRADIENT, tw_attention_supports, prepare);
