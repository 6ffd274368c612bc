/* What is known about one model's initializers, as the steps of the choice share it. */
#ifndef TW_PARAMETERS_SURVEY_H
#define TW_PARAMETERS_SURVEY_H

#include "core/onnx/uses.h"
#include "core/parameters/marks.h"
#include "core/parameters/parameters.h"
#include "core/passes/lower.h"

/* For an initializer's index. */
#define TW_NO_INITIALIZER SIZE_MAX

typedef struct tw_survey {
    const tw_parameter_options *options;
    tw_arena *arena; /* a temporary one */
    tw_remarks remarks;

    /* From tw_survey_read. The arrays have an entry for each initializer. */
    const tw_model *model;
    size_t count;
    tw_uses uses;
    tw_operand_roles roles;
    tw_marks marks;
    tw_choice *choices; /* zeroed until the rules are applied */
} tw_survey;

/* Borrows model, and replaces what was known about an earlier one. */
TW_MUST_USE tw_status tw_survey_read(tw_survey *survey, const tw_model *model);

const tw_tensor *tw_survey_tensor(const tw_survey *survey, size_t index);
/* By its own name. */
size_t tw_survey_find(const tw_survey *survey, const char *name);

/* The weight of the layer that this operand is the bias of, if the export folded a batch norm into
 * that layer. */
size_t tw_survey_fused_weight(const tw_survey *survey, tw_use use);

TW_MUST_USE tw_status tw_survey_remark(tw_survey *survey, tw_log_level level, const char *format,
                                       ...) TW_PRINTF(3, 4);

/* The first few of any number of names, so that one remark can speak of them all. */
typedef struct tw_examples {
    const char *first[3];
    size_t count;
} tw_examples;

/* Borrows name. */
void tw_examples_add(tw_examples *examples, const char *name);
/* Remarks "<opening> 'a', 'b', 'c' and 2 more<closing>", unless there are no examples. */
TW_MUST_USE tw_status tw_examples_remark(const tw_examples *examples, tw_survey *survey,
                                         tw_log_level level, const char *opening,
                                         const char *closing);

bool tw_starts_with(const char *text, const char *prefix);
/* Whether text is one of a list that ends with NULL. */
bool tw_is_one_of(const char *text, const char *const *list);

#endif
