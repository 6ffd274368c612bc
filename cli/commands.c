#include "commands.h"

#include <stdlib.h>
#include <string.h>

const tw_cli_command tw_cli_commands[] = {
    {.name = "train",
     .summary = "Train a model",
     .synopsis = " MODEL.onnx --train-data SOURCE [OPTION...]",
     .bit = TW_COMMAND_TRAIN,
     .operand = "a model",
     .required_option = "train-data",
     .execute = tw_cli_train},
    {.name = "eval",
     .summary = "Measure a model's loss and accuracy",
     .synopsis = " MODEL.onnx --test-data SOURCE [OPTION...]",
     .bit = TW_COMMAND_EVAL,
     .operand = "a model",
     .required_option = "test-data",
     .execute = tw_cli_eval},
    {.name = "run",
     .summary = "Make one forward pass and save the outputs",
     .synopsis = " MODEL.onnx --input NAME=FILE --output-dir DIR [OPTION...]",
     .bit = TW_COMMAND_RUN,
     .operand = "a model",
     .required_option = "output-dir",
     .execute = tw_cli_run},
    {.name = "inspect",
     .summary = "Show what a model holds and how it would be trained",
     .synopsis = " MODEL.onnx [OPTION...]",
     .bit = TW_COMMAND_INSPECT,
     .operand = "a model",
     .execute = tw_cli_inspect},
    {.name = "devices",
     .summary = "List the providers, their devices and the collectives plugins",
     .synopsis = " [OPTION...]",
     .bit = TW_COMMAND_DEVICES,
     .execute = tw_cli_devices},
    {.name = "check-provider",
     .summary = "Run the conformance suite on a provider",
     .synopsis = " NAME|PATH [OPTION...]",
     .bit = TW_COMMAND_CHECK_PROVIDER,
     .operand = "a provider",
     .execute = tw_cli_check_provider},
    {.name = "ops",
     .summary = "List the supported and refused ONNX ops in Markdown",
     .synopsis = " [OPTION...]",
     .bit = TW_COMMAND_OPS,
     .execute = tw_cli_ops},
    {.name = "options",
     .summary = "Print the reference of all options in Markdown",
     .synopsis = "",
     .execute = tw_cli_reference},
    {.name = "manual",
     .summary = "Print the man page in roff",
     .synopsis = "",
     .execute = tw_cli_manual},
    {.name = "completion",
     .summary = "Print the completion script for bash",
     .synopsis = "",
     .execute = tw_cli_completion},
    {0},
};

/* Letters of first that second lacks. */
static size_t count_foreign_letters(const char *first, const char *second)
{
    size_t count = 0;
    for (; *first; first++)
        count += strchr(second, *first) == NULL;
    return count;
}

/* The commands are few and unlike, so their letters alone tell which was meant. */
static const char *nearest_command(const char *name)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (const tw_cli_command *command = tw_cli_commands; command->name; command++) {
        size_t distance =
            count_foreign_letters(name, command->name) + count_foreign_letters(command->name, name);
        if (distance < least) {
            nearest = command->name;
            least = distance;
        }
    }
    return nearest;
}

tw_exit tw_cli_command_find(const char *name, const tw_cli_command **out_command)
{
    for (*out_command = tw_cli_commands; (*out_command)->name; ++*out_command) {
        if (strcmp((*out_command)->name, name) == 0)
            return TW_EXIT_DONE;
    }
    return tw_console_fail(TW_EXIT_BAD_INPUT,
                           "unknown command '%s'; did you mean '%s'? See trainwright --help", name,
                           nearest_command(name));
}

char *tw_cli_commands_taking(const tw_option_info *option)
{
    char *names = tw_cli_require(strdup(option->commands ? "" : "the C API"));
    for (const tw_cli_command *command = tw_cli_commands; command->name; command++) {
        if (!(option->commands & command->bit))
            continue;
        char *longer = tw_cli_format("%s%s%s", names, names[0] ? ", " : "", command->name);
        free(names);
        names = longer;
    }
    return names;
}
