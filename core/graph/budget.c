#include "core/graph/budget.h"

void tw_budget_exceed(tw_graph *graph, const char *format, ...)
{
    /* An earlier error may yet be taken back, and then the limit is met again. */
    if (tw_graph_failed(graph))
        return;
    graph->budget.is_spent = true;
    va_list arguments;
    va_start(arguments, format);
    tw_graph_fail_with(graph, tw_fail_list(TW_UNSUPPORTED, format, arguments));
    va_end(arguments);
}

bool tw_budget_take_bytes(tw_graph *graph, size_t count, size_t item_size)
{
    tw_budget *budget = &graph->budget;
    if (!budget->limits_bytes)
        return true;
    size_t bytes;
    if (!__builtin_mul_overflow(count, item_size, &bytes) &&
        bytes <= TW_MOST_LOWERED_BYTES - budget->bytes) {
        budget->bytes += bytes;
        return true;
    }
    tw_budget_exceed(
        graph,
        "the unrolled graph and its tables take more than %zu MiB, which is the limit; "
        "use fewer iterations, shorter sequences or smaller sizes",
        TW_MOST_LOWERED_BYTES >> 20);
    return false;
}

bool tw_budget_allow_tensor(tw_graph *graph, tw_shape shape, const char *role)
{
    if (tw_shape_count(shape) <= TW_MOST_COMPUTED_ELEMENTS)
        return true;
    tw_graph_fail(graph, TW_UNSUPPORTED,
                  "%s needs a tensor of shape %s to be computed before the step runs, and the "
                  "limit is %d elements; store the result in the model as a dense constant",
                  role, tw_shape_format(shape).text, TW_MOST_COMPUTED_ELEMENTS);
    return false;
}

bool tw_budget_take_operations(tw_graph *graph, double operations, const char *role)
{
    tw_budget *budget = &graph->budget;
    budget->resolving_operations += operations;
    if (budget->resolving_operations <= TW_MOST_RESOLVING_OPERATIONS)
        return true;
    tw_budget_exceed(graph,
                     "%s brings the work before the step runs to more than %d operations, which is "
                     "the limit; store the result in the model, as a small constant",
                     role, TW_MOST_RESOLVING_OPERATIONS);
    return false;
}
