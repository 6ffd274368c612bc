#include "tests/fuzz/model/options.h"

#include <string.h>

const tw_fuzz_option tw_fuzz_model_options[] = {
    {"loss", "cross-entropy nll mse l1 bce", false},
    {"class-axis", "0 1 -1", false},
    {"input-gradients", "true", false},
    {"freeze", NULL, false},
    {"train", NULL, false},
    {"train", "*", false},
    {"num-classes", "1 3", false},
    {"tie", "w=v", false},
    {"untie", NULL, false},
    {"stop-gradient", NULL, false},
    {"padding-index", "w=0 w=-1", false},
    {"optimizer", "adam adamw lamb", false},
    {"max-grad-norm", "1", false},
    {"precision", "bf16 f16", false},
    {"gradient-accumulation-steps", "2", false},
    {"recompute", "true", false},
    {"fusion", "false", false},
    {"world-size", "1 2", true},
    {"zero-stage", "1", true},
    {"tensor-parallel-size", "2", true},
    {"shard", "w=RS[0] w=S[0]R w=S[0] w=S[0]RR", true},
    {"pipeline-parallel-size", "2", true},
    {"pipeline-cut", NULL, true},
    {"pipeline-micro-batches", "2", true},
};

const size_t tw_fuzz_model_option_count = TW_COUNT_OF(tw_fuzz_model_options);

/* Other values, such as 65536 ranks, would ask for much work and be right to. */
static bool allows(const tw_fuzz_option *option, const char *value)
{
    if (!option->values)
        return true;
    for (const char *next = option->values; *next != '\0'; next += strspn(next, " ")) {
        size_t length = strcspn(next, " ");
        if (length == strlen(value) && strncmp(next, value, length) == 0)
            return true;
        next += length;
    }
    return false;
}

tw_status tw_fuzz_read_model_options(const tw_model *model, tw_options *options,
                                     bool *out_only_inspects)
{
    const Onnx__ModelProto *proto = model->proto;
    *out_only_inspects = false;
    /* The others take longer to plan than most of these models do. */
    TW_TRY(tw_options_set(options, "optimizer", "sgd"));
    for (size_t i = 0; i < tw_fuzz_model_option_count; i++) {
        const tw_fuzz_option *option = &tw_fuzz_model_options[i];
        const char *value =
            tw_onnx_metadata(proto->metadata_props, proto->n_metadata_props, option->name);
        if (!value || !allows(option, value))
            continue;
        TW_TRY(tw_options_set(options, option->name, value));
        *out_only_inspects |= option->only_inspects;
    }
    TW_TRY(tw_options_set(options, "device", "reference"));
    TW_TRY(tw_options_set(options, "strict-placement", "true"));
    return tw_options_set(options, "memory-limit", *out_only_inspects ? NULL : "1MiB");
}
