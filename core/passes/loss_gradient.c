#include "core/passes/passes.h"

tw_status tw_join_loss_and_gradient(const tw_graph *graph, tw_graph **out_graph)
{
    (void)graph;
    *out_graph = NULL;
    return NULL;
}
