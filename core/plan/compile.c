#include "core/plan/compile.h"

#include "core/partition/partition.h"
#include "core/passes/passes.h"

tw_status tw_compile(const tw_graph *graph, const tw_devices *devices, tw_compile_options options,
                     tw_compilation *out_compilation)
{
    *out_compilation = (tw_compilation){.schedule.arena.context = graph->arena.context};
    tw_graph **after = out_compilation->graphs;

    TW_TRY(tw_drop_dead_code(graph, &after[0]));
    TW_TRY(tw_merge_duplicates(after[0], &after[1]));
    TW_TRY(tw_partition(after[1], devices, &after[2]));
    /* Decompositions compute all of a composite's outputs, needed or not. */
    TW_TRY(tw_drop_dead_code(after[2], &after[3]));
    /* A gradient's decomposition builds again what it needs of the forward one's. */
    TW_TRY(tw_merge_duplicates(after[3], &after[4]));
    if (!options.unfused)
        TW_TRY(tw_fuse_elementwise(after[4], devices, &after[5]));

    const tw_graph *last = options.unfused ? after[4] : after[5];
    TW_TRY(tw_schedule_build(&out_compilation->schedule, last, devices));
    tw_schedule_reuse(&out_compilation->schedule);
    return NULL;
}

void tw_compilation_release(tw_compilation *compilation)
{
    tw_arena_release(&compilation->schedule.arena);
    for (size_t i = 0; i < TW_PASS_COUNT; i++)
        tw_graph_destroy(compilation->graphs[i]);
}
