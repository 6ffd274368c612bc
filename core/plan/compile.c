#include "core/plan/compile.h"

#include "core/base/text.h"
#include "core/partition/partition.h"
#include "core/passes/passes.h"
#include "core/shard/expand.h"

/* What a pass may consult besides its graph. */
typedef struct pass_setting {
    const tw_devices *devices;
    tw_compile_options options;
} pass_setting;

/* A pass that the options turn off leaves *out_graph NULL. */
typedef struct pass {
    const char *name;
    tw_status (*run)(const tw_graph *graph, const pass_setting *setting, tw_graph **out_graph);
    tw_fusions fusion; /* that it makes, if any */
} pass;

static tw_status drop_dead_code(const tw_graph *graph, const pass_setting *setting,
                                tw_graph **out_graph)
{
    (void)setting;
    return tw_drop_dead_code(graph, out_graph);
}

static tw_status join_loss_and_gradient(const tw_graph *graph, const pass_setting *setting,
                                        tw_graph **out_graph)
{
    /* A split step must give its losses before its backward pass has run. */
    if (setting->options.arena == TW_ARENA_SAVED)
        return NULL;
    return tw_join_loss_and_gradient(graph, out_graph);
}

static tw_status factor_updates(const tw_graph *graph, const pass_setting *setting,
                                tw_graph **out_graph)
{
    (void)setting;
    return tw_factor_updates(graph, out_graph);
}

static tw_status mix_precision(const tw_graph *graph, const pass_setting *setting,
                               tw_graph **out_graph)
{
    if (setting->options.low_type == TW_NO_DTYPE)
        return NULL;
    return tw_mix_precision(graph, setting->options.low_type, out_graph);
}

static tw_status expand_reshards(const tw_graph *graph, const pass_setting *setting,
                                 tw_graph **out_graph)
{
    (void)setting;
    return tw_expand_reshards(graph, out_graph);
}

static tw_status merge_duplicates(const tw_graph *graph, const pass_setting *setting,
                                  tw_graph **out_graph)
{
    (void)setting;
    return tw_merge_duplicates(graph, out_graph);
}

static tw_status fuse_scatter_sums(const tw_graph *graph, const pass_setting *setting,
                                   tw_graph **out_graph)
{
    (void)setting;
    return tw_fuse_scatter_sums(graph, out_graph);
}

static tw_status partition(const tw_graph *graph, const pass_setting *setting, tw_graph **out_graph)
{
    return tw_partition(graph, setting->devices, setting->options.keeps_islands, out_graph);
}

static tw_status decompose(const tw_graph *graph, const pass_setting *setting, tw_graph **out_graph)
{
    return tw_decompose(graph, setting->devices, out_graph);
}

static tw_status fuse_epilogues(const tw_graph *graph, const pass_setting *setting,
                                tw_graph **out_graph)
{
    return tw_fuse_epilogues(graph, setting->devices, out_graph);
}

static tw_status fuse_wide_sums(const tw_graph *graph, const pass_setting *setting,
                                tw_graph **out_graph)
{
    return tw_fuse_wide_sums(graph, setting->devices, out_graph);
}

static tw_status fuse(const tw_graph *graph, const pass_setting *setting, tw_graph **out_graph)
{
    return tw_fuse_elementwise(graph, setting->devices, out_graph);
}

static tw_status join_updates(const tw_graph *graph, const pass_setting *setting,
                              tw_graph **out_graph)
{
    return tw_join_updates(graph, setting->devices, out_graph);
}

static tw_status recompute(const tw_graph *graph, const pass_setting *setting, tw_graph **out_graph)
{
    if (setting->options.recompute)
        return tw_recompute_activations(graph, out_graph);
    if (setting->options.disabled_fusions & TW_FUSE_GELU_REPEAT)
        return NULL;
    return tw_recompute_gelus(graph, setting->devices, out_graph);
}

static tw_status order_pipeline(const tw_graph *graph, const pass_setting *setting,
                                tw_graph **out_graph)
{
    (void)setting;
    return tw_order_pipeline(graph, out_graph);
}

static tw_status overlap(const tw_graph *graph, const pass_setting *setting, tw_graph **out_graph)
{
    (void)setting;
    return tw_overlap_sums(graph, out_graph);
}

static const pass passes[] = {
    {"dead-code", .run = drop_dead_code},
    {"loss-gradient", .run = join_loss_and_gradient, TW_FUSE_LOSS_GRADIENT},
    {"factored-update", .run = factor_updates, TW_FUSE_FACTORED_UPDATE},
    {"precision", .run = mix_precision},
    {"reshard", .run = expand_reshards},
    {"duplicates", .run = merge_duplicates},
    {"scatter-sum", .run = fuse_scatter_sums, TW_FUSE_SCATTER_SUM},
    /* Partitioning must not count the copies of what the rewrites have left behind. */
    {"leftovers", .run = drop_dead_code},
    {"partition", .run = partition},
    {"decompose", .run = decompose},
    /* Decompositions compute all of a composite's outputs, needed or not. */
    {"dead-parts", .run = drop_dead_code},
    /* A gradient's decomposition builds again what it needs of the forward one's. */
    {"duplicate-parts", .run = merge_duplicates},
    {"epilogue", .run = fuse_epilogues, TW_FUSE_EPILOGUE},
    {"wide-sum", .run = fuse_wide_sums, TW_FUSE_WIDE_SUM},
    {"fuse", .run = fuse, TW_FUSE_ELEMENTWISE},
    {"multi-tensor", .run = join_updates, TW_FUSE_MULTI_TENSOR},
    /* Late, since merging would undo it, and fusing its repeats in other ways would round them
     * differently. */
    {"recompute", .run = recompute},
    {"pipeline", .run = order_pipeline},
    {"overlap", .run = overlap},
};

#define PASS_COUNT TW_COUNT_OF(passes)

const char *tw_pass_name(size_t index)
{
    return index < PASS_COUNT ? passes[index].name : NULL;
}

tw_status tw_compile(const tw_graph *graph, const tw_devices *devices, tw_compile_options options,
                     tw_compilation *out_compilation)
{
    *out_compilation = (tw_compilation){.schedule.arena.context = graph->arena.context};
    tw_schedule *schedule = &out_compilation->schedule;
    tw_graph **after = tw_arena_allocate(&schedule->arena, PASS_COUNT, sizeof(tw_graph *));
    if (!after)
        return tw_out_of_memory();
    out_compilation->graphs = after;

    const pass_setting setting = {devices, options};
    tw_graph *latest = NULL;
    for (size_t i = 0; i < PASS_COUNT; i++) {
        if (!(options.disabled_fusions & passes[i].fusion))
            TW_TRY(passes[i].run(graph, &setting, &after[i]));
        if (after[i]) {
            if (latest)
                tw_graph_shed_structure(latest);
            graph = latest = after[i];
        }
        if (options.observer)
            TW_TRY(options.observer(options.observer_data, i, graph));
    }

    schedule->keeps_row_major = options.disabled_fusions & TW_FUSE_LAYOUT;
    TW_TRY(tw_schedule_build(schedule, graph, devices));
    tw_schedule_reuse(schedule);
    return NULL;
}

void tw_compilation_release(tw_compilation *compilation)
{
    for (size_t i = 0; compilation->graphs && i < PASS_COUNT; i++)
        tw_graph_destroy(compilation->graphs[i]);
    tw_arena_release(&compilation->schedule.arena);
}

tw_status tw_pass_name_check(const char *name)
{
    const char *names[1 + PASS_COUNT] = {TW_EVERY_PASS};
    for (size_t i = 0; i < PASS_COUNT; i++)
        names[1 + i] = passes[i].name;
    return tw_name_check(name, names, TW_COUNT_OF(names));
}
