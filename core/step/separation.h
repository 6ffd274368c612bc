/* Separating the stages of a forward pass, so that each value lies on one and hand-overs join them.
 *
 * A node that depends on both weights and inputs runs on the stage of its ONNX node, or later if
 * its inputs come later. Any other is repeated on each stage that needs it, and each stage has
 * leaves of its own for its weights. Every rank gets the same hand-overs. */
#ifndef TW_STEP_SEPARATION_H
#define TW_STEP_SEPARATION_H

#include "core/step/team.h"

/* For what every stage can compute. The graph has only this rank's copy of it. */
#define TW_EVERY_STAGE (-1)

static inline bool tw_stage_has(int32_t computing_stage, int32_t stage)
{
    return computing_stage == stage || computing_stage == TW_EVERY_STAGE;
}

typedef struct tw_separation_request {
    const tw_team *team;
    const tw_weights *weights;
    const uint64_t *weight_stages; /* from tw_find_weight_stages */
    bool ends_with_loss;           /* the last result is to be differentiated, on one stage */
} tw_separation_request;

/* The arrays lie in the graph. */
typedef struct tw_separated {
    tw_graph *graph; /* its nodes have site.stage, and its assignments are this stage's */
    int32_t *result_stages, *check_stages;
    tw_value **own_weights; /* for each weight, this stage's leaf or NULL */
} tw_separated;

/* The new graph borrows from whole. The caller destroys it, even after a failure. */
TW_MUST_USE tw_status tw_separate_stages(const tw_separation_request *request,
                                         const tw_graph *whole, tw_separated *out_separated);

#endif
