#include "flags.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "errors.h"

typedef enum flag_type {
    TEXT,
    BOOLEAN,
    INTEGER,
    COUNT,    /* an integer from 1 */
    REAL,     /* from 0 */
    FRACTION, /* from 0 to 1 */
    CHOICE,
} flag_type;

typedef struct flag {
    const char *name;
    size_t offset;
    flag_type type;
    const char *default_value; /* NULL if the flag is required */
    const char *help;          /* of a choice, its words in the enumeration's order */
} flag;

#define FIELD(name) #name, offsetof(bert_flags, name)

static const flag table[] = {
    {FIELD(model_name), TEXT, NULL, "the forward-only model's path, without .onnx"},
    {FIELD(train_data_dir), TEXT, "bert_data/128/books_wiki_en_corpus/train", "a folder of .pb"},
    {FIELD(test_data_dir), TEXT, "bert_data/128/books_wiki_en_corpus/test", "a folder of .pb"},
    {FIELD(do_eval), BOOLEAN, "false", "evaluate the test data after training"},
    {FIELD(mode), CHOICE, "train", "train|perf"},
    {FIELD(train_batch_size), COUNT, NULL, "samples in a micro-batch"},
    {FIELD(num_train_steps), COUNT, "100000", "micro-batches to train on"},
    {FIELD(gradient_accumulation_steps), COUNT, "1", "micro-batches in an update"},
    {FIELD(display_loss_steps), COUNT, "10", "updates between two reports of the losses"},
    {FIELD(max_seq_length), COUNT, "512", "for perf: tokens in a sample"},
    {FIELD(max_predictions_per_seq), COUNT, "80", "for perf: masked tokens in a sample"},
    {FIELD(seed), INTEGER, "-1", "for dropout, if positive"},
    {FIELD(optimizer), CHOICE, "Adam", "Adam|Lamb"},
    {FIELD(learning_rate), FRACTION, "5e-5", "the rate that the schedule scales"},
    {FIELD(warmup_mode), CHOICE, "None", "None|Constant|Linear|Cosine|Poly"},
    {FIELD(warmup_ratio), FRACTION, "0", "the share of the steps over which the rate rises"},
    {FIELD(alpha), FRACTION, "0.9", "the decay of the first moment"},
    {FIELD(beta), FRACTION, "0.999", "the decay of the second moment"},
    {FIELD(lambda), REAL, "0.01", "weight decay, except for biases and norms"},
    {FIELD(epsilon), REAL, "1e-6", "added to the update's denominator"},
    {FIELD(do_bias_correction), BOOLEAN, "false", "make up for the moments' start at zero"},
    {FIELD(weight_decay_mode), CHOICE, "0", "0|1"},
    {FIELD(ratio_min), REAL, "0.05", "for Lamb: the least trust ratio"},
    {FIELD(ratio_max), REAL, "5", "for Lamb: the greatest trust ratio"},
    {FIELD(enable_grad_norm_clip), BOOLEAN, "true", "clip the gradients' joint norm to 1"},
    {FIELD(use_mixed_precision), BOOLEAN, "false", "compute in f16, with f32 weights"},
    {FIELD(loss_scale), REAL, "0", "for mixed precision: a fixed scale, or 0 for a dynamic one"},
    {FIELD(convergence_test_output_file), TEXT, "", "a CSV file for the reported losses"},
    {FIELD(save_model), TEXT, "", "an ONNX file for the trained model"},
    {FIELD(device), TEXT, "auto", "where to compute"},
    {FIELD(use_nccl), BOOLEAN, "false", "no effect on one rank"},
    {FIELD(allreduce_in_fp16), BOOLEAN, "true", "no effect on one rank"},
    {FIELD(enable_gelu_approximation), BOOLEAN, "true", "no effect; the model's GELU is used"},
};

enum {
    FLAG_COUNT = sizeof table / sizeof table[0]
};

/* ---- Values ---- */

static _Noreturn void refuse(const flag *row, const char *text, const char *expected)
{
    fail(EXIT_BAD_INPUT, "--%s: found '%s', expected %s", row->name, text, expected);
}

static bool parse_boolean(const flag *row, const char *text)
{
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "t") == 0 || strcmp(text, "1") == 0)
        return true;
    if (strcasecmp(text, "false") == 0 || strcasecmp(text, "f") == 0 || strcmp(text, "0") == 0)
        return false;
    refuse(row, text, "true or false");
}

static int64_t parse_integer(const flag *row, const char *text)
{
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (errno || end == text || *end || (row->type == COUNT && value < 1))
        refuse(row, text, row->type == COUNT ? "an integer of at least 1" : "an integer");
    return value;
}

static double parse_real(const flag *row, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    bool is_fraction = row->type == FRACTION;
    if (end == text || *end || !isfinite(value) || value < 0 || (is_fraction && value > 1))
        refuse(row, text, is_fraction ? "a number from 0 to 1" : "a number of at least 0");
    return value;
}

static int parse_choice(const flag *row, const char *text)
{
    const char *word = row->help;
    for (int choice = 0;; choice++) {
        size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncasecmp(text, word, length) == 0)
            return choice;
        if (word[length] == '\0')
            refuse(row, text, row->help);
        word += length + 1;
    }
}

static void store(bert_flags *flags, const flag *row, const char *text)
{
    void *field = (char *)flags + row->offset;
    switch (row->type) {
    case TEXT:
        *(const char **)field = text;
        break;
    case BOOLEAN:
        *(bool *)field = parse_boolean(row, text);
        break;
    case INTEGER:
    case COUNT:
        *(int64_t *)field = parse_integer(row, text);
        break;
    case REAL:
    case FRACTION:
        *(double *)field = parse_real(row, text);
        break;
    case CHOICE:
        *(int *)field = parse_choice(row, text);
        break;
    }
}

/* ---- Arguments ---- */

static void print_help(void)
{
    puts("Pre-trains BERT. Flags are --NAME VALUE or --NAME=VALUE, and booleans --NAME or\n"
         "--NAME=false.\n");
    for (const flag *row = table; row < table + FLAG_COUNT; row++) {
        printf("  --%-29s %s", row->name, row->help);
        if (!row->default_value)
            fputs(" (required)", stdout);
        else if (*row->default_value)
            printf(" (default: %s)", row->default_value);
        putchar('\n');
    }
}

/* Unlike getopt_long this takes no abbreviations, so an unknown flag cannot pass for another. */
static size_t find_flag(const char *argument)
{
    if (strncmp(argument, "--", 2) == 0) {
        const char *name = argument + 2;
        size_t length = strcspn(name, "=");
        for (size_t i = 0; i < FLAG_COUNT; i++)
            if (strlen(table[i].name) == length && strncmp(table[i].name, name, length) == 0)
                return i;
    }
    fail(EXIT_BAD_INPUT, "unknown flag '%s'; --help lists them", argument);
}

/* Notes the text of each flag that is given, by its row. */
static void read_arguments(int argc, char **argv, const char **texts)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0) {
            print_help();
            exit(EXIT_SUCCESS);
        }
        size_t row = find_flag(argv[i]);
        const char *sign = strchr(argv[i], '=');
        if (sign)
            texts[row] = sign + 1;
        else if (table[row].type == BOOLEAN)
            texts[row] = "true";
        else if (++i < argc)
            texts[row] = argv[i];
        else
            fail(EXIT_BAD_INPUT, "--%s needs a value", table[row].name);
    }
}

bert_flags parse_flags(int argc, char **argv)
{
    const char *texts[FLAG_COUNT];
    for (size_t i = 0; i < FLAG_COUNT; i++)
        texts[i] = table[i].default_value;
    read_arguments(argc, argv, texts);

    bert_flags flags = {.gradient_accumulation_steps = 1};
    for (size_t i = 0; i < FLAG_COUNT; i++) {
        if (!texts[i])
            fail(EXIT_BAD_INPUT, "--%s is required: %s", table[i].name, table[i].help);
        store(&flags, &table[i], texts[i]);
    }
    if (flags.num_train_steps % flags.gradient_accumulation_steps != 0)
        fail(EXIT_BAD_INPUT,
             "--num_train_steps: found %" PRId64 ", expected a multiple of "
             "--gradient_accumulation_steps, which is %" PRId64,
             flags.num_train_steps, flags.gradient_accumulation_steps);
    return flags;
}
