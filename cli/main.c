/* The trainwright command: finds the command that was asked for and sees it through. */
#include <string.h>

#include "arguments.h"
#include "help.h"
#include "load.h"

static tw_exit execute(const tw_cli_command *command, char *const *words, tw_job *job)
{
    TW_CLI_TRY(tw_console_check(tw_context_create(NULL, &job->context)));
    tw_context_set_log_handler(job->context, tw_console_log, NULL);
    TW_CLI_TRY(tw_console_check(tw_options_create(job->context, &job->options)));
    TW_CLI_TRY(tw_arguments_parse(command, words, job));
    if (tw_job_flag(job, "quiet"))
        tw_console_silence();
    return command->execute(job);
}

static bool is_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

/* words ends with NULL. */
static tw_exit dispatch(char *const *words)
{
    if (!words[0]) {
        tw_help_overview(stderr);
        return TW_EXIT_BAD_INPUT;
    }
    if (strcmp(words[0], "--version") == 0) {
        tw_console_result("trainwright %s", tw_version());
        return TW_EXIT_DONE;
    }
    const bool starts_with_help = is_help(words[0]);
    if (starts_with_help && !words[1]) {
        tw_help_overview(stdout);
        return TW_EXIT_DONE;
    }

    const tw_cli_command *command;
    TW_CLI_TRY(tw_cli_command_find(words[starts_with_help ? 1 : 0], &command));
    if (starts_with_help || tw_arguments_ask_for_help(words + 1)) {
        tw_help_command(command);
        return TW_EXIT_DONE;
    }
    tw_job job = {0};
    tw_exit outcome = execute(command, words + 1, &job);
    tw_job_release(&job);
    return outcome;
}

int main(int argc, char **argv)
{
    tw_console_open();
    return (int)tw_console_close(dispatch(argc > 0 ? argv + 1 : argv));
}
