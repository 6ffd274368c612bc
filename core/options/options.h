/* The values of the options, as typed fields. option_table.c declares each option once. */
#ifndef TW_OPTIONS_OPTIONS_H
#define TW_OPTIONS_OPTIONS_H

#include "core/device/devices.h"
#include "core/graph/fusion.h"
#include "core/parameters/parameters.h"

/* A choice is stored as its position in the table's list of choices, or as this when left out. */
#define TW_NO_CHOICE (-1)
/* An integer that has no default and was left out. */
#define TW_NO_INTEGER INT64_MIN

typedef enum tw_token_type {
    TW_TOKENS_U16,
    TW_TOKENS_U32,
} tw_token_type;

typedef enum tw_loss_kind {
    TW_LOSS_IN_GRAPH = TW_NO_CHOICE,
    TW_LOSS_CROSS_ENTROPY,
    TW_LOSS_NLL,
    TW_LOSS_MSE,
    TW_LOSS_L1,
    TW_LOSS_BCE,
} tw_loss_kind;

typedef enum tw_optimizer_kind {
    TW_SGD,
    TW_ADAM,
    TW_ADAMW,
    TW_LAMB,
} tw_optimizer_kind;

typedef enum tw_decay_mode {
    TW_DECAY_BEFORE_UPDATE,
    TW_DECAY_AFTER_UPDATE,
} tw_decay_mode;

typedef enum tw_schedule_kind {
    TW_SCHEDULE_CONSTANT,
    TW_SCHEDULE_LINEAR,
    TW_SCHEDULE_COSINE,
    TW_SCHEDULE_POLY,
} tw_schedule_kind;

typedef struct tw_parameter_group {
    const struct tw_settings *settings; /* the general ones, with the group's own in their places */
    bool has_own_rate;
} tw_parameter_group;

typedef enum tw_precision {
    TW_PRECISION_F32,
    TW_PRECISION_BF16,
    TW_PRECISION_F16,
} tw_precision;

/* Text that was left out is NULL. */
typedef struct tw_settings {
    tw_text_list train_data, test_data, input;
    const char *normalize;
    const char *feature_columns, *label_column;
    bool standardize;
    int64_t sequence_length;
    int token_type; /* a tw_token_type */

    int loss; /* a tw_loss_kind */
    int64_t class_axis;
    tw_text_list loss_term;
    bool input_gradients;

    tw_parameter_options parameters;

    int optimizer; /* a tw_optimizer_kind */
    double learning_rate, weight_decay;
    double momentum;
    bool nesterov;
    double beta1, beta2, epsilon;
    bool bias_correction;
    int decay_mode; /* a tw_decay_mode */
    double min_trust_ratio;
    double max_trust_ratio; /* 0 for no bound */
    double max_grad_norm;   /* 0 for no clipping */
    tw_text_list parameter_group;
    /* In a snapshot: the default group, and then one for each text of parameter_group. */
    TW_VECTOR(tw_parameter_group) groups;

    int lr_schedule; /* a tw_schedule_kind */
    double warmup_ratio, lr_cycles, lr_end, lr_power;

    int precision;     /* a tw_precision */
    double loss_scale; /* 0 unless it is static */
    double initial_loss_scale;
    int64_t loss_scale_window;
    int64_t max_skipped_steps;

    int64_t batch_size, eval_batch_size, run_batch_size;
    int64_t gradient_accumulation_steps;
    int64_t epochs, steps;
    int64_t seed;
    bool shuffle;

    const char *device;
    tw_text_list provider_option;
    bool strict_placement;
    bool keep_islands;
    bool fusion;
    tw_text_list disable_fusion;
    int64_t threads;

    const char *collectives;
    double collective_timeout;
    int64_t zero_stage;
    const char *bucket_size; /* for tw_size_parse */
    int reduce_precision;    /* a tw_precision */
    bool overlap;

    int64_t tensor_parallel_size;
    int64_t pipeline_parallel_size, pipeline_micro_batches;
    tw_text_list pipeline_cut, pipeline_axis;
    int64_t world_size;

    bool recompute;
    const char *memory_limit; /* for tw_size_parse */

    tw_text_list cases;

    bool profile;
    const char *profile_trace;
    tw_text_list dump_graph;
    const char *dump_dir;

    const char *checkpoint_dir, *load_weights, *save_weights;
    int64_t checkpoint_every, keep_checkpoints;
    bool resume;

    const char *save_model, *log_csv, *tensorboard, *output_dir, *config;
    bool gradient_norms;
    bool json, quiet;
} tw_settings;

const tw_settings *tw_options_settings(const tw_options *options);

tw_fusions tw_disabled_fusions(const tw_settings *settings);
/* Borrows the settings' text. */
tw_device_request tw_requested_devices(const tw_settings *settings);

/* A copy in context of options, or of the defaults if options is NULL. Fails if options contradict
 * each other, as momentum does with Adam. */
TW_MUST_USE tw_status tw_options_snapshot(tw_context *context, const tw_options *options,
                                          tw_options **out_options);

#endif
