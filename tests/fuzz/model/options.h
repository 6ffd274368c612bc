/* The options that a fuzzed model may set through its metadata. None of them names a file. */
#ifndef TW_TESTS_FUZZ_MODEL_OPTIONS_H
#define TW_TESTS_FUZZ_MODEL_OPTIONS_H

#include "core/onnx/model.h"

typedef struct tw_fuzz_option {
    const char *name;
    const char *values; /* worth trying, separated by spaces; NULL for the name of a tensor */
    bool only_inspects; /* it takes several ranks, which only a report can do without */
} tw_fuzz_option;

extern const tw_fuzz_option tw_fuzz_model_options[];
extern const size_t tw_fuzz_model_option_count;

/* Also chooses the reference device, and a small memory limit unless the model is only planned. */
TW_MUST_USE tw_status tw_fuzz_read_model_options(const tw_model *model, tw_options *options,
                                                 bool *out_only_inspects);

#endif
