#include "core/train/option_table.h"

#include <float.h>
#include <math.h>

#include "core/base/text.h"
#include "core/data/loader.h"

#define FIELD(name) offsetof(tw_settings, name)
#define JUST_BELOW_ONE (1 - DBL_EPSILON / 2)

enum {
    TRAIN = TW_COMMAND_TRAIN,
    EVAL = TW_COMMAND_EVAL,
    RUN = TW_COMMAND_RUN,
    INSPECT = TW_COMMAND_INSPECT,
    DEVICES = TW_COMMAND_DEVICES,
    OPS = TW_COMMAND_OPS,
    WITH_MODEL = TRAIN | EVAL | RUN | INSPECT,
};

enum {
    SGD = 1 << TW_SGD,
    ADAM_FAMILY = 1 << TW_ADAM | 1 << TW_ADAMW,
};

static const char *const losses[] = {
    [TW_LOSS_CROSS_ENTROPY] = "cross-entropy",
    [TW_LOSS_NLL] = "nll",
    [TW_LOSS_MSE] = "mse",
    [TW_LOSS_L1] = "l1",
    [TW_LOSS_BCE] = "bce",
    NULL,
};

static const char *const precisions[] = {
    [TW_PRECISION_F32] = "f32",
    [TW_PRECISION_BF16] = "bf16",
    [TW_PRECISION_F16] = "f16",
    NULL,
};

static const char *const optimizers[] = {
    [TW_SGD] = "sgd",
    [TW_ADAM] = "adam",
    [TW_ADAMW] = "adamw",
    NULL,
};

/* The rows of a group are adjacent, in the order in which help shows them. */
const tw_option tw_option_table[] = {
    {{.name = "train-data",
      .group = "Data",
      .help = "Arrays to train on: FILE.npz, or NAME=FILE for a .npy or IDX file. Arrays carry "
              "the names of the model's inputs, and axis 0 counts examples.",
      .type = TW_OPTION_LIST,
      .value_name = "SOURCE",
      .commands = TRAIN},
     .offset = FIELD(train_data)},
    {{.name = "test-data",
      .group = "Data",
      .help = "Arrays to evaluate on: FILE.npz, or NAME=FILE for a .npy or IDX file. Training "
              "evaluates them after each epoch.",
      .type = TW_OPTION_LIST,
      .value_name = "SOURCE",
      .commands = TRAIN | EVAL},
     .offset = FIELD(test_data)},
    {{.name = "input",
      .group = "Data",
      .help = "The model's inputs, each taken whole: NAME=FILE for a .npy or IDX file, or "
              "FILE.npz.",
      .type = TW_OPTION_LIST,
      .value_name = "SOURCE",
      .commands = RUN},
     .offset = FIELD(input)},
    {{.name = "normalize",
      .group = "Data",
      .help = "Bytes fed to a float input become (x/255 - MEAN)/STD. Give one pair, or one for "
              "each channel joined by colons. If left out, the pair is 0,1.",
      .type = TW_OPTION_TEXT,
      .value_name = "MEAN,STD",
      .commands = TRAIN | EVAL | RUN},
     .offset = FIELD(normalize),
     .check = tw_normalization_check},

    {{.name = "loss",
      .group = "Loss",
      .help = "The loss to attach to the first output, with a new input named label. If left "
              "out, the model's first output of shape [] or [1] is the loss.",
      .type = TW_OPTION_CHOICE,
      .value_name = "NAME",
      .choices = losses,
      .commands = TRAIN | EVAL | INSPECT},
     .offset = FIELD(loss)},
    {{.name = "class-axis",
      .group = "Loss",
      .help = "The axis of the output that holds the classes; a negative one counts from the "
              "end. If left out, it is the axis that the label's shape lacks.",
      .type = TW_OPTION_INTEGER,
      .value_name = "AXIS",
      .minimum = -(TW_MAX_RANK - 1),
      .maximum = TW_MAX_RANK - 1,
      .commands = TRAIN | EVAL | INSPECT},
     .offset = FIELD(class_axis)},

    {{.name = "loss-term",
      .group = "Loss",
      .help = "In place of loss, one of several terms whose weighted sum is minimised and each of "
              "which is logged. The keys are output, loss, label, weight, name, positions, "
              "class-axis and ignore.",
      .type = TW_OPTION_LIST,
      .value_name = "KEY=VALUE,...",
      .commands = TRAIN | EVAL | INSPECT},
     .offset = FIELD(loss_term)},
    {{.name = "input-gradients",
      .group = "Loss",
      .help = "For the C API: let a backward pass give the gradients of the model's float inputs.",
      .type = TW_OPTION_FLAG,
      .default_value = "false",
      .commands = 0},
     .offset = FIELD(input_gradients)},
    {{.name = "freeze",
      .group = "Parameters",
      .help = "Keep as they are the parameters whose name, or whose consumer node's, matches this "
              "pattern. A running statistic stops changing only if its own name matches.",
      .type = TW_OPTION_LIST,
      .value_name = "GLOB",
      .commands = TRAIN | INSPECT},
     .offset = FIELD(parameters.freeze)},
    {{.name = "train",
      .group = "Parameters",
      .help = "Train the initializers and Constant nodes that match this pattern, whatever the "
              "file says. It overrides a pattern in freeze, but not a name given there in full.",
      .type = TW_OPTION_LIST,
      .value_name = "GLOB",
      .commands = TRAIN | INSPECT},
     .offset = FIELD(parameters.train)},
    {{.name = "num-classes",
      .group = "Parameters",
      .help = "Resize and reinitialise the last linear layer, to fine-tune a classifier on this "
              "many other classes.",
      .type = TW_OPTION_INTEGER,
      .value_name = "N",
      .minimum = 1,
      .maximum = INFINITY,
      .commands = TRAIN | INSPECT},
     .offset = FIELD(parameters.class_count)},
    {{.name = "tie",
      .group = "Parameters",
      .help = "Train two parameters of equal or transposed shapes as one, starting from A's "
              "values.",
      .type = TW_OPTION_LIST,
      .value_name = "A=B",
      .commands = TRAIN | INSPECT},
     .offset = FIELD(parameters.tie)},
    {{.name = "untie",
      .group = "Parameters",
      .help = "Undo this initializer's tie, or else give each node that reads it its own copy.",
      .type = TW_OPTION_LIST,
      .value_name = "NAME",
      .commands = TRAIN | INSPECT},
     .offset = FIELD(parameters.untie)},
    {{.name = "stop-gradient",
      .group = "Parameters",
      .help = "Treat this tensor of the main graph as a constant in the backward pass, as "
              "PyTorch's detach does.",
      .type = TW_OPTION_LIST,
      .value_name = "TENSOR",
      .commands = TRAIN | INSPECT},
     .offset = FIELD(parameters.stop_gradient)},
    {{.name = "padding-index",
      .group = "Parameters",
      .help = "Give this row of a table no gradient from lookups, as PyTorch's padding_idx does.",
      .type = TW_OPTION_LIST,
      .value_name = "NAME=ROW",
      .commands = TRAIN | INSPECT},
     .offset = FIELD(parameters.padding_index)},

    {{.name = "optimizer",
      .group = "Optimizer",
      .help = "The update rule, with PyTorch's formulas.",
      .type = TW_OPTION_CHOICE,
      .value_name = "NAME",
      .default_value = "adamw",
      .choices = optimizers,
      .commands = TRAIN | INSPECT},
     .offset = FIELD(optimizer)},
    {{.name = "learning-rate",
      .group = "Optimizer",
      .help = "The size of an update.",
      .type = TW_OPTION_REAL,
      .value_name = "RATE",
      .default_value = "1e-3",
      .maximum = INFINITY,
      .commands = TRAIN | INSPECT},
     .offset = FIELD(learning_rate)},
    {{.name = "weight-decay",
      .group = "Optimizer",
      .help = "Pulls the weights towards zero: through the gradient for sgd and adam, and "
              "directly for adamw.",
      .type = TW_OPTION_REAL,
      .value_name = "X",
      .default_value = "0",
      .maximum = INFINITY,
      .commands = TRAIN | INSPECT},
     .offset = FIELD(weight_decay)},
    {{.name = "momentum",
      .group = "Optimizer",
      .help = "For sgd: the share of the last update's direction that carries over.",
      .type = TW_OPTION_REAL,
      .value_name = "X",
      .default_value = "0",
      .maximum = INFINITY,
      .commands = TRAIN | INSPECT},
     .offset = FIELD(momentum),
     .optimizers = SGD},
    {{.name = "nesterov",
      .group = "Optimizer",
      .help = "For sgd with momentum: use Nesterov's form.",
      .type = TW_OPTION_FLAG,
      .default_value = "false",
      .commands = TRAIN | INSPECT},
     .offset = FIELD(nesterov),
     .optimizers = SGD},
    {{.name = "beta1",
      .group = "Optimizer",
      .help = "For adam and adamw: the decay of the gradient's running mean.",
      .type = TW_OPTION_REAL,
      .value_name = "X",
      .default_value = "0.9",
      .maximum = JUST_BELOW_ONE,
      .commands = TRAIN | INSPECT},
     .offset = FIELD(beta1),
     .optimizers = ADAM_FAMILY},
    {{.name = "beta2",
      .group = "Optimizer",
      .help = "For adam and adamw: the decay of the squared gradient's running mean.",
      .type = TW_OPTION_REAL,
      .value_name = "X",
      .default_value = "0.999",
      .maximum = JUST_BELOW_ONE,
      .commands = TRAIN | INSPECT},
     .offset = FIELD(beta2),
     .optimizers = ADAM_FAMILY},
    {{.name = "epsilon",
      .group = "Optimizer",
      .help = "For adam and adamw: added to the update's denominator.",
      .type = TW_OPTION_REAL,
      .value_name = "X",
      .default_value = "1e-8",
      .maximum = INFINITY,
      .commands = TRAIN | INSPECT},
     .offset = FIELD(epsilon),
     .optimizers = ADAM_FAMILY},

    {{.name = "max-grad-norm",
      .group = "Optimizer",
      .help = "Scale the gradients down if their joint L2 norm is above this; 0 never does.",
      .type = TW_OPTION_REAL,
      .value_name = "X",
      .default_value = "0",
      .maximum = INFINITY,
      .commands = TRAIN | INSPECT},
     .offset = FIELD(max_grad_norm)},
    {{.name = "max-skipped-steps",
      .group = "Optimizer",
      .help = "An update whose loss or gradients are not finite is skipped. This many in a row are "
              "an error.",
      .type = TW_OPTION_INTEGER,
      .value_name = "N",
      .default_value = "50",
      .minimum = 1,
      .maximum = INFINITY,
      .commands = TRAIN},
     .offset = FIELD(max_skipped_steps)},
    {{.name = "precision",
      .group = "Precision",
      .help = "The type to compute in. Weights, sums, statistics and the loss stay in f32.",
      .type = TW_OPTION_CHOICE,
      .value_name = "TYPE",
      .default_value = "f32",
      .choices = precisions,
      .commands = WITH_MODEL},
     .offset = FIELD(precision)},
    {{.name = "loss-scale",
      .group = "Precision",
      .help = "A fixed factor for the loss, which keeps small gradients from vanishing. With 0, "
              "f16 finds one as it goes and other types use none.",
      .type = TW_OPTION_REAL,
      .value_name = "X",
      .default_value = "0",
      .maximum = FLT_MAX,
      .commands = TRAIN | INSPECT},
     .offset = FIELD(loss_scale)},
    {{.name = "initial-loss-scale",
      .group = "Precision",
      .help = "Where f16's own loss scale starts. An overflow halves it.",
      .type = TW_OPTION_REAL,
      .value_name = "X",
      .default_value = "65536",
      .minimum = 1,
      .maximum = 0x1p24,
      .commands = TRAIN},
     .offset = FIELD(initial_loss_scale)},
    {{.name = "loss-scale-window",
      .group = "Precision",
      .help = "After this many updates in a row without overflow, f16's own loss scale doubles.",
      .type = TW_OPTION_INTEGER,
      .value_name = "N",
      .default_value = "2000",
      .minimum = 1,
      .maximum = INFINITY,
      .commands = TRAIN},
     .offset = FIELD(loss_scale_window)},
    {{.name = "batch-size",
      .group = "Batches",
      .help = "Examples in a batch. If left out, the model's fixed batch size, or else 32.",
      .type = TW_OPTION_INTEGER,
      .value_name = "N",
      .minimum = 1,
      .maximum = INFINITY,
      .commands = TRAIN | EVAL | INSPECT},
     .offset = FIELD(batch_size)},
    {{.name = "eval-batch-size",
      .group = "Batches",
      .help = "Examples in a batch of test data. If left out, the model's fixed batch size, or "
              "else batch-size, or else 32.",
      .type = TW_OPTION_INTEGER,
      .value_name = "N",
      .minimum = 1,
      .maximum = INFINITY,
      .commands = TRAIN | EVAL},
     .offset = FIELD(eval_batch_size)},
    {{.name = "gradient-accumulation-steps",
      .group = "Batches",
      .help = "Batches whose gradients make up one update, as if they were one large batch.",
      .type = TW_OPTION_INTEGER,
      .value_name = "N",
      .default_value = "1",
      .minimum = 1,
      .maximum = INFINITY,
      .commands = TRAIN | INSPECT},
     .offset = FIELD(gradient_accumulation_steps)},
    {{.name = "epochs",
      .group = "Batches",
      .help = "Passes over the training data. If left out, 1 unless steps is given.",
      .type = TW_OPTION_INTEGER,
      .value_name = "N",
      .minimum = 1,
      .maximum = INFINITY,
      .commands = TRAIN},
     .offset = FIELD(epochs)},
    {{.name = "steps",
      .group = "Batches",
      .help = "Updates to make, running on into further epochs. If epochs is given too, "
              "training stops at whichever ends first.",
      .type = TW_OPTION_INTEGER,
      .value_name = "N",
      .minimum = 1,
      .maximum = INFINITY,
      .commands = TRAIN},
     .offset = FIELD(steps)},
    {{.name = "seed",
      .group = "Batches",
      .help = "Decides the order of the examples and all random numbers.",
      .type = TW_OPTION_INTEGER,
      .value_name = "N",
      .default_value = "0",
      .maximum = INFINITY,
      .commands = TRAIN | EVAL | RUN},
     .offset = FIELD(seed)},
    {{.name = "shuffle",
      .group = "Batches",
      .help = "Take the examples in a new order each epoch, rather than in the file's.",
      .type = TW_OPTION_FLAG,
      .default_value = "true",
      .commands = TRAIN},
     .offset = FIELD(shuffle)},

    {{.name = "device",
      .group = "Devices",
      .help = "Where to compute: auto, cpu, reference, or a plugin's name or path. Join several "
              "with commas, in order of preference.",
      .type = TW_OPTION_TEXT,
      .value_name = "LIST",
      .default_value = "auto",
      .commands = WITH_MODEL},
     .offset = FIELD(device)},
    {{.name = "strict-placement",
      .group = "Devices",
      .help = "Fail if the chosen devices decline a node, rather than run it elsewhere.",
      .type = TW_OPTION_FLAG,
      .default_value = "false",
      .commands = WITH_MODEL},
     .offset = FIELD(strict_placement)},
    {{.name = "fusion",
      .group = "Devices",
      .help = "Join neighbouring nodes into one kernel. Turn it off to look for a fault in that.",
      .type = TW_OPTION_FLAG,
      .default_value = "true",
      .commands = WITH_MODEL},
     .offset = FIELD(fusion)},
    {{.name = "threads",
      .group = "Devices",
      .help = "Threads to compute with; 0 uses all cores.",
      .type = TW_OPTION_INTEGER,
      .value_name = "N",
      .default_value = "0",
      .maximum = 1024,
      .commands = WITH_MODEL},
     .offset = FIELD(threads)},

    {{.name = "save-model",
      .group = "Output",
      .help = "Write the trained model, set for inference, to this ONNX file.",
      .type = TW_OPTION_TEXT,
      .value_name = "FILE",
      .commands = TRAIN},
     .offset = FIELD(save_model)},
    {{.name = "log-csv",
      .group = "Output",
      .help = "Write a row for each update to this CSV file.",
      .type = TW_OPTION_TEXT,
      .value_name = "FILE",
      .commands = TRAIN},
     .offset = FIELD(log_csv)},
    {{.name = "gradient-norms",
      .group = "Output",
      .help = "Measure the norm of each parameter's gradient, and add it to the CSV log.",
      .type = TW_OPTION_FLAG,
      .default_value = "false",
      .commands = TRAIN},
     .offset = FIELD(gradient_norms)},
    {{.name = "output-dir",
      .group = "Output",
      .help = "Write a .npy file for each output into this folder, which is made if needed.",
      .type = TW_OPTION_TEXT,
      .value_name = "DIR",
      .commands = RUN},
     .offset = FIELD(output_dir)},
    {{.name = "json",
      .group = "Output",
      .help = "Print the result as JSON.",
      .type = TW_OPTION_FLAG,
      .default_value = "false",
      .commands = EVAL | INSPECT | DEVICES | OPS},
     .offset = FIELD(json)},
    {{.name = "quiet",
      .group = "Output",
      .help = "Show no progress and no notices. Results, warnings and errors still appear.",
      .type = TW_OPTION_FLAG,
      .default_value = "false",
      .commands = WITH_MODEL | DEVICES},
     .offset = FIELD(quiet)},

    {{.name = "config",
      .group = "Configuration",
      .help = "Read options from the JSON object in this file. Flags override them.",
      .type = TW_OPTION_TEXT,
      .value_name = "FILE",
      .commands = WITH_MODEL},
     .offset = FIELD(config)},
};

size_t tw_option_count(void)
{
    return TW_COUNT_OF(tw_option_table);
}

const tw_option_info *tw_option_at(size_t index)
{
    return index < tw_option_count() ? &tw_option_table[index].info : NULL;
}

static bool spells(const char *given, const char *name)
{
    for (; *given && *name; given++, name++) {
        if ((*given == '_' ? '-' : *given) != *name)
            return false;
    }
    return *given == *name;
}

const tw_option *tw_option_named(const char *name)
{
    for (size_t i = 0; i < tw_option_count(); i++) {
        if (spells(name, tw_option_table[i].info.name))
            return &tw_option_table[i];
    }
    return NULL;
}

tw_status tw_option_lookup(const char *name, const tw_option **out_option)
{
    *out_option = tw_option_named(name);
    if (*out_option)
        return NULL;

    tw_suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < tw_option_count(); i++)
        tw_suggestion_offer(&suggestion, tw_option_table[i].info.name);
    return tw_fail(TW_INVALID_ARGUMENT, "unknown option '%s'; did you mean '%s'?", name,
                   suggestion.nearest);
}

tw_status tw_option_find(const char *name, const tw_option_info **out_info)
{
    TW_REQUIRE(out_info);
    *out_info = NULL;
    TW_REQUIRE(name);

    const tw_option *option;
    TW_TRY(tw_option_lookup(name, &option));
    *out_info = &option->info;
    return NULL;
}
