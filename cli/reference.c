/* The options command, which prints docs/options.md. */
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "option_text.h"

static const char reference_introduction[] =
    "# Options\n"
    "\n"
    "This page is the output of `trainwright options`. An option has the same name everywhere,\n"
    "and `_` may stand for `-` in it.\n"
    "\n"
    "| Where | A value | On or off | A repeatable option |\n"
    "|---|---|---|---|\n"
    "| Command line | `--epochs 3`, `--epochs=3` | `--shuffle`, `--no-shuffle`, "
    "`--shuffle=false` | Repeat the flag |\n"
    "| JSON file | `\"epochs\": 3` | `\"shuffle\": false` | One string, or an array of strings or "
    "of objects that stand for `KEY=VALUE,...` |\n"
    "| C | `tw_options_set(options, \"epochs\", \"3\")` | `\"true\"`, `\"false\"` | "
    "Repeat the call |\n"
    "\n"
    "Numbers have a decimal point in every locale. `null` in JSON, or `NULL` in C, restores the\n"
    "default. An option that has no effect with the chosen optimizer is an error.\n"
    "\n"
    "A configuration file holds one JSON object, in which each option appears at most once. Its\n"
    "paths are relative to the working directory. Each command ignores the options of the others,\n"
    "so one file can serve them all. Flags override the file, and a repeatable flag replaces the\n"
    "file's whole list.\n"
    "\n"
    "```json\n"
    "{\n"
    "  \"train-data\": [\"input=images.npy\", \"label=labels.npy\"],\n"
    "  \"loss\": \"cross-entropy\",\n"
    "  \"optimizer\": \"sgd\",\n"
    "  \"learning-rate\": 0.01\n"
    "}\n"
    "```\n";

static void print_reference_row(const tw_option_info *option)
{
    char *usage = tw_cli_option_usage(option);
    char *description = tw_cli_option_description(option);
    char *commands = tw_cli_commands_taking(option);
    printf("| `%s` | %s | %s | %s |\n", usage, description,
           option->default_value ? option->default_value : "", commands);
    free(commands);
    free(description);
    free(usage);
}

tw_exit tw_cli_reference(tw_job *job)
{
    (void)job;
    fputs(reference_introduction, stdout);
    const char *group = "";
    for (size_t i = 0; i < tw_option_count(); i++) {
        const tw_option_info *option = tw_option_at(i);
        if (strcmp(option->group, group) != 0) {
            group = option->group;
            printf("\n## %s\n\n| Option | Meaning | Default | Commands |\n|---|---|---|---|\n",
                   group);
        }
        print_reference_row(option);
    }
    return TW_EXIT_DONE;
}
