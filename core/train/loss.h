/* The loss: one of the model's outputs, or one of PyTorch's attached to its first. */
#ifndef TW_TRAIN_LOSS_H
#define TW_TRAIN_LOSS_H

#include "core/onnx/model.h"
#include "core/train/options.h"
#include "ops/ops.h"

#define TW_LABEL_NAME "label"
#define TW_IGNORED_LABEL (-100)

bool tw_loss_has_classes(tw_loss_kind kind);
bool tw_loss_classifies(tw_loss_kind kind);

/* The position of the output that is the loss, or that the loss is attached to. */
TW_MUST_USE tw_status tw_loss_find_output(const tw_model *model, tw_loss_kind kind,
                                          size_t *out_position);

/* Warns if the model ends in an op that the attached loss would apply a second time. */
void tw_loss_warn_of_misuse(const tw_model *model, tw_loss_kind kind);

/* The description of the label that a data set must supply. */
tw_tensor tw_loss_describe_label(const tw_model *model, tw_loss_kind kind);
/* The label that would most likely go with an output, for planning without data. */
tw_tensor tw_loss_guess_label(tw_loss_kind kind, int64_t class_axis, const tw_value *output);

/* All have one shape, with an element for each term of the mean, in the order of the examples. */
typedef struct tw_loss_terms {
    tw_value *losses;
    tw_value *weights;   /* 1, or 0 where the label is ignored */
    tw_value *hits;      /* bool: whether the prediction is right; NULL unless it classifies */
    int64_t class_count; /* 0 unless the loss has classes */
} tw_loss_terms;

/* class_axis may be TW_NO_INTEGER. Errors stick to the graph. */
tw_loss_terms tw_loss_attach(tw_loss_kind kind, int64_t class_axis, tw_value *output,
                             tw_value *label);

#endif
