/* A few oneDNN primitives that run one after another over a kernel's operands and scratch, with
 * reorders wherever a primitive wants another format than its operand has.
 *
 * While a sequence is built, the first failure stays in its status and later calls do nothing. */
#ifndef TW_CPU_DNN_ONEDNN_SEQUENCE_H
#define TW_CPU_DNN_ONEDNN_SEQUENCE_H

#include "dnn/onednn/engine.h"
#include "dnn/onednn/versions.h"
#include "dnn/problem.h"

typedef struct tw_sequence tw_sequence;

/* Adds the steps that compute a problem, or returns why it cannot. */
typedef dnnl_status_t tw_sequence_builder(tw_sequence *sequence, const tw_dnn *dnn,
                                          const tw_problem *problem);

/* The entries of a tw_method. prepare tries the builders, which end with NULL, in turn. */
tw_code tw_sequence_prepare(const tw_device *device, const tw_problem *problem,
                            tw_sequence_builder *const *builders, void **out_state,
                            size_t *out_scratch_bytes, tw_message *out_error);
tw_code tw_sequence_run(const tw_problem *problem, void *state, void *const *operands,
                        void *scratch, tw_message *out_error);
void tw_sequence_release(void *state);

/* Both last as long as the sequence. The second leaves the choice of strides to the primitive. */
tw_format tw_sequence_format(tw_sequence *sequence, const tw_layout *layout);
tw_format tw_sequence_open_format(tw_sequence *sequence, const tw_layout *layout);

/* For a tw_binding: memory that only the sequence uses. All steps share the workspace. */
enum {
    TW_DISCARDED = -1,
    TW_WORKSPACE = -2,
};

typedef struct tw_binding {
    int argument;     /* a DNNL_ARG_ number */
    int operand;      /* a position among the problem's operands, or one of the above */
    tw_format format; /* of an operand */
} tw_binding;

#define TW_MAX_BINDINGS 4

/* The arguments of a primitive; those not needed are zeroed. */
typedef struct tw_bindings {
    tw_binding items[TW_MAX_BINDINGS];
} tw_bindings;

/* Adds a primitive, unless its implementation is one of oneDNN's slow ones. Takes over the
 * descriptor, which stays valid as long as the sequence. Returns the sequence's status. */
dnnl_status_t tw_sequence_add(tw_sequence *sequence, dnnl_primitive_desc_t descriptor,
                              tw_bindings bindings);
dnnl_status_t tw_sequence_status(const tw_sequence *sequence);

#endif
