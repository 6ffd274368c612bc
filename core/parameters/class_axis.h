/* Carrying a new number of classes from a model's last layer on to its outputs. */
#ifndef TW_PARAMETERS_CLASS_AXIS_H
#define TW_PARAMETERS_CLASS_AXIS_H

#include "core/onnx/edit.h"
#include "core/parameters/survey.h"

typedef struct tw_class_change {
    const char *scores; /* the layer's output */
    int axis;           /* of the classes in it; negative counts from the end */
    int64_t old_count, new_count;
    tw_text_list resized; /* the initializers that have changed */
} tw_class_change;

/* The input that holds the classes of the node's first output, or "" if it has none. */
const char *tw_class_input(const tw_survey *survey, const Onnx__NodeProto *node);

/* Corrects the constant shapes that the classes pass through and the declared outputs, and drops
 * the other declarations that may have become wrong. */
TW_MUST_USE tw_status tw_carry_classes(tw_survey *survey, const tw_class_change *change,
                                       tw_edit *edit);

#endif
