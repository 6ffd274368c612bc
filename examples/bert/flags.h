/* The command line, with the names and defaults of onnxruntime_training_bert. */
#ifndef BERT_FLAGS_H
#define BERT_FLAGS_H

#include <stdbool.h>
#include <stdint.h>

enum mode {
    MODE_TRAIN,
    MODE_PERF
};

enum optimizer {
    OPTIMIZER_ADAM,
    OPTIMIZER_LAMB
};

enum warmup_mode {
    WARMUP_NONE,
    WARMUP_CONSTANT,
    WARMUP_LINEAR,
    WARMUP_COSINE,
    WARMUP_POLY
};

/* Each field is the flag of its name. An int holds one of the enumerations above. */
typedef struct bert_flags {
    const char *model_name, *train_data_dir, *test_data_dir;
    const char *convergence_test_output_file, *save_model; /* or "" */
    const char *device;
    int mode;
    bool do_eval;
    int64_t train_batch_size, num_train_steps, gradient_accumulation_steps, display_loss_steps;
    int64_t max_seq_length, max_predictions_per_seq;
    int64_t seed;

    int optimizer, weight_decay_mode, warmup_mode;
    double learning_rate, warmup_ratio;
    double alpha, beta, lambda, epsilon, ratio_min, ratio_max;
    bool do_bias_correction, enable_grad_norm_clip;

    bool use_mixed_precision;
    double loss_scale;

    bool use_nccl, allreduce_in_fp16, enable_gelu_approximation; /* without effect */
} bert_flags;

/* Exits after --help or a mistake. The texts point into argv. */
bert_flags parse_flags(int argc, char **argv);

#endif
