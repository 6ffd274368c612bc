/* The completion command. It prints completion.sh, and then the tables that the script reads. */
#include <string.h>

#include "commands.h"

static const unsigned char script[] = {
#include "completion_bytes.inc"
    '\0'};

static void print_flags(const tw_cli_command *command)
{
    fputs("--help", stdout);
    for (size_t i = 0; i < tw_option_count(); i++) {
        const tw_option_info *option = tw_option_at(i);
        if (!(option->commands & command->bit))
            continue;
        printf(" --%s", option->name);
        if (option->type == TW_OPTION_FLAG && strcmp(option->default_value, "true") == 0)
            printf(" --no-%s", option->name);
    }
}

static void print_commands(void)
{
    puts("\ndeclare -gA _trainwright_commands=(");
    for (const tw_cli_command *command = tw_cli_commands; command->name; command++) {
        printf("    [%s]='%s ", command->name, command->operand ? "file" : "none");
        print_flags(command);
        puts("'");
    }
    puts(")");
}

static const char *value_kind(const tw_option_info *option)
{
    switch (option->type) {
    case TW_OPTION_FLAG:
        return "switch true false";
    case TW_OPTION_CHOICE:
        return "choice";
    case TW_OPTION_INTEGER:
    case TW_OPTION_REAL:
        return "number";
    default:
        break;
    }
    if (strcmp(option->value_name, "FILE") == 0 || strcmp(option->value_name, "SOURCE") == 0)
        return "file";
    return strcmp(option->value_name, "DIR") == 0 ? "folder" : "text";
}

static void print_values(void)
{
    puts("\ndeclare -gA _trainwright_values=(");
    for (size_t i = 0; i < tw_option_count(); i++) {
        const tw_option_info *option = tw_option_at(i);
        printf("    [--%s]='%s", option->name, value_kind(option));
        for (const char *const *choice = option->choices; choice && *choice; choice++)
            printf(" %s", *choice);
        puts("'");
    }
    puts(")");
}

tw_exit tw_cli_completion(tw_job *job)
{
    (void)job;
    fputs((const char *)script, stdout);
    print_commands();
    print_values();
    return TW_EXIT_DONE;
}
