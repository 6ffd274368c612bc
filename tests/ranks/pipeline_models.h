/* The model that pipelines are tested on, in variants. */
#ifndef TW_TESTS_RANKS_PIPELINE_MODELS_H
#define TW_TESTS_RANKS_PIPELINE_MODELS_H

#include "tests/support/models.h"

enum {
    WIDTH = 6
};

typedef enum pipeline_variant {
    PLAIN,
    BATCH_NORM,
    DROPOUT,
    CHECKED,    /* the second layer ends with a lookup that fails for a large input */
    COUNTING,   /* the elements of x decide shapes, and a branch reads an activation from outside */
    TIME_MAJOR, /* x and y have their examples along axis 1 */
} pipeline_variant;

/* Four layers. The last has the first's weights, and also takes its output. */
ProtobufCBinaryData build_pipeline_model(pipeline_variant kind);

#endif
