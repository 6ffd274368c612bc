/* Deciding, from the file alone, what each initializer is. docs/exporting.md has the rules. */
#ifndef TW_TRAIN_PARAMETERS_H
#define TW_TRAIN_PARAMETERS_H

#include "core/onnx/model.h"

typedef enum tw_role {
    TW_ROLE_CONSTANT,
    TW_ROLE_PARAMETER, /* trained, if the loss turns out to depend on it differentiably */
    TW_ROLE_STATISTIC, /* updated without a gradient */
} tw_role;

typedef struct tw_choice {
    tw_role role;
    const char *reason;
} tw_choice;

/* Gives a choice for each of model->initializers, in arena. */
TW_MUST_USE tw_status tw_choose_parameters(const tw_model *model, tw_arena *arena,
                                           tw_choice **out_choices);

#endif
