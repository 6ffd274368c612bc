/* The manual command, which prints the man page in roff. */
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "option_text.h"

static const char opening[] =
    ".nh\n"
    ".ad l\n"
    ".SH NAME\n"
    "trainwright \\- train ONNX models\n"
    ".SH SYNOPSIS\n"
    ".B trainwright\n"
    ".I COMMAND\n"
    ".RI [ ARGUMENT ...]\n"
    ".br\n"
    ".B trainwright\n"
    ".I COMMAND\n"
    ".B \\-\\-help\n"
    ".br\n"
    ".B trainwright \\-\\-version\n"
    ".SH DESCRIPTION\n"
    "Trainwright builds the backward graph of an ONNX model, trains it on the CPU, a GPU or\n"
    "another plugin's device, and saves it as ONNX again.\n"
    ".PP\n"
    "Results go to standard output.\n"
    "Progress, notices, warnings and errors go to standard error.\n"
    ".SH COMMANDS\n";

static const char options_introduction[] = ".SH OPTIONS\n"
                                           "A value follows its flag as the next word or after\n"
                                           ".BR = .\n"
                                           "In a name,\n"
                                           ".B _\n"
                                           "may stand for\n"
                                           ".BR \\- .\n"
                                           "A flag without a value is turned off by\n"
                                           ".BI \\-\\-no\\- NAME\\fR.\n"
                                           "The word\n"
                                           ".B \\-\\-\n"
                                           "ends the flags.\n";

static const char closing[] =
    ".SH EXIT STATUS\n"
    ".TP\n"
    ".B 0\n"
    "Done.\n"
    ".TP\n"
    ".B 1\n"
    "A failure, such as of memory, a write, a device or another rank, or an interruption.\n"
    ".TP\n"
    ".B 2\n"
    "Bad usage or input: a flag, a model, data, a path, an unsupported node, or a missing device.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n"
    ".B TRAINWRIGHT_PLUGIN_PATH\n"
    "Folders, separated by colons, to search for plugins before the library's own.\n"
    ".TP\n"
    ".B OMP_NUM_THREADS\n"
    "Threads to compute with on the CPU, where\n"
    ".B \\-\\-threads\n"
    "is not given.\n"
    ".SH EXAMPLES\n"
    "Train a classifier, and measure the result:\n"
    ".PP\n"
    ".RS\n"
    ".nf\n"
    "trainwright train model.onnx \\-\\-train\\-data train.npz \\e\n"
    "    \\-\\-loss cross\\-entropy \\-\\-epochs 3 \\-\\-save\\-model trained.onnx\n"
    "trainwright eval trained.onnx \\-\\-test\\-data test.npz \\e\n"
    "    \\-\\-loss cross\\-entropy\n"
    ".fi\n"
    ".RE\n"
    ".SH SEE ALSO\n"
    "The full manual starts at\n"
    ".I share/doc/trainwright/README.md\n"
    "in the installed tree.\n";

/* What stands for a character that roff would act on, or typeset so that it cannot be pasted. */
static const char *escape_of(char character)
{
    switch (character) {
    case '\\':
        return "\\e";
    case '-':
        return "\\-";
    case '\'':
        return "\\(aq";
    case '`':
        return "\\(ga";
    case '^':
        return "\\(ha";
    case '~':
        return "\\(ti";
    default:
        return NULL;
    }
}

static void print_escaped(const char *text)
{
    /* A line that starts with a period would be a request. */
    if (*text == '.')
        fputs("\\&", stdout);
    for (; *text; text++) {
        const char *escape = escape_of(*text);
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*text);
    }
}

/* before and after are roff, and text is plain. */
static void print_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_escaped(text);
    fputs(after, stdout);
}

static void print_command(const tw_cli_command *command)
{
    print_between(".TP\n\\fBtrainwright ", command->name, "\\fR");
    print_between("", command->synopsis, "\n");
    print_between("", command->summary, ".\n");
}

static void print_option(const tw_option_info *option)
{
    char *usage = tw_cli_option_usage(option);
    char *description = tw_cli_option_description(option);
    char *commands = tw_cli_commands_taking(option);

    usage[strcspn(usage, " ")] = '\0';
    print_between(".TP\n\\fB", usage, "\\fR");
    if (option->value_name)
        print_between(" \\fI", option->value_name, "\\fR");
    print_between("\n", description, "\n");
    if (tw_cli_option_has_notable_default(option))
        print_between("Default: \\fB", option->default_value, "\\fR.\n");
    print_between(".br\nFor ", commands, ".\n");

    free(commands);
    free(description);
    free(usage);
}

tw_exit tw_cli_manual(tw_job *job)
{
    (void)job;
    /* The page has no date, so that every build gives the same bytes. */
    printf(".TH TRAINWRIGHT 1 \"\" \"Trainwright %s\" \"User Commands\"\n", tw_version());
    fputs(opening, stdout);
    for (const tw_cli_command *command = tw_cli_commands; command->name; command++)
        print_command(command);

    fputs(options_introduction, stdout);
    const char *group = "";
    for (size_t i = 0; i < tw_option_count(); i++) {
        const tw_option_info *option = tw_option_at(i);
        if (strcmp(option->group, group) != 0) {
            group = option->group;
            print_between(".SS ", group, "\n");
        }
        print_option(option);
    }
    fputs(closing, stdout);
    return TW_EXIT_DONE;
}
