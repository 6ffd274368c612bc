#include "setup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "errors.h"

static void set_integer(tw_options *options, const char *name, int64_t value)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRId64, value);
    check(tw_options_set(options, name, text));
}

static void set_real(tw_options *options, const char *name, double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.17g", value);
    check(tw_options_set(options, name, text));
}

static tw_model *load_model(tw_context *context, const char *name)
{
    size_t size = strlen(name) + sizeof ".onnx";
    char *path = allocate(size, 1);
    snprintf(path, size, "%s.onnx", name);
    tw_model *model;
    check(tw_model_load(context, path, &model));
    free(path);
    return model;
}

/* Each term adds its labels to the inputs of a batch. The id 0 pads the masked words. */
static void attach_losses(tw_options *options)
{
    check(tw_options_set(options, "loss-term",
                         "name=" MASKED_WORD_LOSS ",output=output1,loss=cross-entropy,class-axis=2,"
                         "positions=masked_lm_positions,label=masked_lm_ids,ignore=0"));
    check(tw_options_set(options, "loss-term",
                         "name=" NEXT_SENTENCE_LOSS ",output=output2,loss=cross-entropy,"
                         "label=next_sentence_labels"));
}

static void choose_optimizer(tw_options *options, const bert_flags *flags)
{
    if (flags->optimizer == OPTIMIZER_LAMB) {
        check(tw_options_set(options, "optimizer", "lamb"));
        set_real(options, "min-trust-ratio", flags->ratio_min);
        set_real(options, "max-trust-ratio", flags->ratio_max);
    } else {
        /* ONNX Runtime's Adam decays the weights directly. */
        check(tw_options_set(options, "optimizer", "adamw"));
        check(tw_options_set(options, "decay-mode",
                             flags->weight_decay_mode == 0 ? "before-update" : "after-update"));
    }
    set_real(options, "learning-rate", flags->learning_rate);
    set_real(options, "beta1", flags->alpha);
    set_real(options, "beta2", flags->beta);
    set_real(options, "weight-decay", flags->lambda);
    set_real(options, "epsilon", flags->epsilon);
    check(tw_options_set(options, "bias-correction", flags->do_bias_correction ? "true" : "false"));
    set_real(options, "max-grad-norm", flags->enable_grad_norm_clip ? 1 : 0);
}

static void choose_steps(tw_options *options, const bert_flags *flags)
{
    check(tw_options_set(options, "device", flags->device));
    set_integer(options, "batch-size", flags->train_batch_size);
    set_integer(options, "gradient-accumulation-steps", flags->gradient_accumulation_steps);
    if (flags->seed > 0)
        set_integer(options, "seed", flags->seed);
    if (flags->use_mixed_precision) {
        check(tw_options_set(options, "precision", "f16"));
        set_real(options, "loss-scale", flags->loss_scale);
    }
}

static bool has_parameter_with(const tw_trainer *trainer, const char *word)
{
    const tw_tensor *parameter;
    for (size_t i = 0; (parameter = tw_trainer_parameter(trainer, i)); i++)
        if (strstr(tw_tensor_name(parameter), word))
            return true;
    return false;
}

/* A pattern that matches nothing is an error, so a trainer is asked which of them apply. */
static void spare_biases_and_norms(tw_options *options, tw_model *model)
{
    static const char *const words[] = {"bias", "gamma", "beta", "LayerNorm", NULL};
    tw_trainer *survey;
    check(tw_trainer_create(model, options, &survey));
    for (const char *const *word = words; *word; word++) {
        char group[64];
        snprintf(group, sizeof group, "match=*%s*,weight-decay=0", *word);
        if (has_parameter_with(survey, *word))
            check(tw_options_set(options, "parameter-group", group));
    }
    tw_trainer_destroy(survey);
}

tw_trainer *create_trainer(tw_context *context, const bert_flags *flags)
{
    tw_model *model = load_model(context, flags->model_name);
    tw_options *options;
    check(tw_options_create(context, &options));
    attach_losses(options);
    choose_optimizer(options, flags);
    choose_steps(options, flags);
    if (flags->lambda > 0) {
        /* The trainer below gives the same notices. */
        show_notices(context, false);
        spare_biases_and_norms(options, model);
        show_notices(context, true);
    }

    tw_trainer *trainer;
    check(tw_trainer_create(model, options, &trainer));
    tw_options_destroy(options);
    tw_model_destroy(model);
    return trainer;
}
