#include "help.h"

#include <stdlib.h>
#include <string.h>

#include "option_text.h"

enum {
    LINE_COLUMNS = 80,
    DESCRIPTION_COLUMN = 26,
};

/* Continues a line that has reached column, and returns the column at which the text ends. */
static int print_wrapped(const char *text, int column)
{
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column + 1 + length > LINE_COLUMNS) {
            putchar('\n');
            column = 0;
        }
        int padding = column < DESCRIPTION_COLUMN ? DESCRIPTION_COLUMN - column : 1;
        column += printf("%*s%.*s", padding, "", length, text);
        text += length + (text[length] == ' ');
    }
    return column;
}

static void print_option_help(const tw_option_info *option)
{
    char *usage = tw_cli_option_usage(option);
    char *description = tw_cli_option_description(option);
    int column = printf("  %s", usage);
    if (column >= DESCRIPTION_COLUMN) {
        putchar('\n');
        column = 0;
    }
    column = print_wrapped(description, column);
    if (tw_cli_option_has_notable_default(option)) {
        char *sentence = tw_cli_format("Default: %s.", option->default_value);
        print_wrapped(sentence, column);
        free(sentence);
    }
    putchar('\n');
    free(description);
    free(usage);
}

void tw_help_overview(FILE *stream)
{
    fputs("Trainwright trains ONNX models.\n\n"
          "Usage: trainwright COMMAND [ARGUMENT...]\n"
          "       trainwright COMMAND --help\n"
          "       trainwright --version\n\n"
          "Commands:\n",
          stream);
    for (const tw_cli_command *command = tw_cli_commands; command->name; command++)
        fprintf(stream, "  %-16s%s\n", command->name, command->summary);
}

void tw_help_command(const tw_cli_command *command)
{
    printf("%s.\n\nUsage: trainwright %s%s\n", command->summary, command->name, command->synopsis);
    const char *group = "";
    for (size_t i = 0; i < tw_option_count(); i++) {
        const tw_option_info *option = tw_option_at(i);
        if (!(option->commands & command->bit))
            continue;
        if (strcmp(option->group, group) != 0) {
            group = option->group;
            printf("\n%s:\n", group);
        }
        print_option_help(option);
    }
}
