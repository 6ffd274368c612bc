/* Plans over several devices, and questions about them. */
#ifndef TW_TESTS_CHECKED_PLANS_H
#define TW_TESTS_CHECKED_PLANS_H

#include "core/runtime/plan.h"

/* Fails the test if the plan has needless copies. */
tw_plan *tw_checked_plan(tw_graph *graph, const tw_devices *devices, tw_compile_options options);

tw_plan *tw_plan_and_run(tw_graph *graph, const tw_devices *devices);

void tw_finish(tw_plan *plan, tw_devices *devices, tw_graph *graph);

size_t tw_count_launches(const tw_plan *plan, const char *op, int device);

size_t tw_largest_transfer(const tw_plan *plan, tw_segment segment);

bool tw_has_reason(const tw_plan *plan, const char *reason);

#endif
