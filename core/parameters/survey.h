/* What is known about one model's initializers, as the steps of the choice share it. */
#ifndef TW_PARAMETERS_SURVEY_H
#define TW_PARAMETERS_SURVEY_H

#include "core/onnx/uses.h"
#include "core/parameters/marks.h"
#include "core/parameters/parameters.h"
#include "core/passes/lower.h"

/* For an initializer's index. */
#define TW_NO_INITIALIZER SIZE_MAX

/* Distinct names, so that one remark can speak of them all. Start one as {.arena = arena}. Running
 * out of memory is remembered until the remark. */
typedef struct tw_examples {
    tw_arena *arena;
    tw_text_list names;
    tw_map seen;
    bool failed;
} tw_examples;

/* What came of the search for equal tensors that the export merged. */
typedef struct tw_merges {
    tw_examples restored; /* by the names of their new initializers */
    tw_examples guessed, unclear;
} tw_merges;

/* A Constant node of the model as it was before they became initializers. */
typedef struct tw_lifted_node {
    const Onnx__NodeProto *node;
    size_t index;
} tw_lifted_node;

typedef struct tw_survey {
    const tw_parameter_options *options;
    int64_t seed;
    tw_arena *arena; /* a temporary one */
    tw_remarks remarks;
    tw_merges merges;
    tw_text_list new_head;            /* the initializers that num-classes has resized */
    TW_VECTOR(tw_lifted_node) lifted; /* for each of the last initializers */

    /* From tw_survey_read. The arrays have an entry for each initializer. */
    const tw_model *model;
    size_t count;
    tw_uses uses;
    tw_operand_roles roles;
    tw_marks marks;
    tw_choice *choices; /* zeroed until the rules are applied */
    bool *untied;       /* whether untie has parted it from another */
    bool *doubtful;     /* whether it is a constant only for want of evidence or an option */
} tw_survey;

/* Borrows model, and replaces what was known about an earlier one. */
TW_MUST_USE tw_status tw_survey_read(tw_survey *survey, const tw_model *model);

const tw_tensor *tw_survey_tensor(const tw_survey *survey, size_t index);
/* By its own name. */
size_t tw_survey_find(const tw_survey *survey, const char *name);
/* By its own name or the one that it is shown by. The error names the option. */
TW_MUST_USE tw_status tw_survey_resolve(const tw_survey *survey, const char *option,
                                        const char *name, size_t *out_index);
bool tw_survey_is_torchscript(const tw_survey *survey);
/* Whether an exporter computed it, which for a linear layer's weight means transposing. */
bool tw_survey_is_folded(const tw_survey *survey, size_t index);

/* The tensor that name is a copy or cast of, or else name itself. */
const char *tw_survey_source(const tw_survey *survey, const char *name);
/* The elements of a tensor that is stored in the file, in the type and shape that they are stored
 * in. Both functions give a tensor without data for anything else. */
TW_MUST_USE tw_status tw_survey_constant(const tw_survey *survey, const char *name,
                                         tw_tensor *out_value);
TW_MUST_USE tw_status tw_read_constant_node(const tw_model *model, const Onnx__NodeProto *node,
                                            tw_arena *arena, tw_tensor *out_value);

TW_MUST_USE tw_status tw_survey_tie(tw_survey *survey, size_t index, size_t owner, bool transposed,
                                    const char *cause);

/* The weight of the layer that this operand is the bias of, if the export folded a batch norm into
 * that layer. */
size_t tw_survey_fused_weight(const tw_survey *survey, tw_use use);

TW_MUST_USE tw_status tw_survey_remark(tw_survey *survey, tw_log_level level, const char *format,
                                       ...) TW_PRINTF(3, 4);

/* Borrows name, and ignores one that is there already. */
void tw_examples_add(tw_examples *examples, const char *name);
/* Remarks "<opening> 'a', 'b', 'c' and 2 more<closing>", unless there are no examples. */
TW_MUST_USE tw_status tw_examples_remark(const tw_examples *examples, tw_survey *survey,
                                         tw_log_level level, const char *opening,
                                         const char *closing);

bool tw_starts_with(const char *text, const char *prefix);
/* Whether text is one of a list that ends with NULL. */
bool tw_is_one_of(const char *text, const char *const *list);

#endif
