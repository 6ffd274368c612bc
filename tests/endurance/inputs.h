/* The files that the jobs read. */
#ifndef TW_TESTS_ENDURANCE_INPUTS_H
#define TW_TESTS_ENDURANCE_INPUTS_H

#include <stdint.h>

enum {
    TW_EXAMPLE_COUNT = 12,
    TW_NARROW = 4,
    TW_WIDE = 40, /* enough for oneDNN's matmuls, and for external data */
};

/* Makes the test's folder the working one, and fills it for a classifier with this many features
 * and hidden units, batch norm and dropout:
 *
 *     model.onnx                 from x to y
 *     options.json               AdamW, cross-entropy, batches of 4, one thread
 *     train.npz                  x deflated, and label stored
 *     train.csv                  the same, with classes as text
 *     x.npy.gz, label.npy        the same again
 *     out/                       empty, for all that jobs write */
void tw_inputs_create(int64_t width);
/* Follows that, for TW_NARROW. TMPDIR becomes out/, and large.npy.gz holds an x for which both
 * the elements and the model's output need a temporary file. */
void tw_inputs_add_large(void);

#endif
