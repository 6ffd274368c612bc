/* The commands, and what each is given. */
#ifndef TW_CLI_COMMANDS_H
#define TW_CLI_COMMANDS_H

#include "console.h"

/* One use of a command. Whatever the command loads is kept here, and destroyed when it returns. */
typedef struct tw_job {
    tw_context *context;
    tw_options *options;
    const char *operand; /* the model's path or the provider; NULL if the command takes neither */
    tw_world *world;     /* NULL for a command that no ranks share */
    tw_model *model;
    tw_trainer *trainer;
    tw_dataset *data, *test_data;
} tw_job;

typedef struct tw_cli_command {
    const char *name;
    const char *summary;
    const char *synopsis;        /* what follows the name in a usage line */
    uint32_t bit;                /* its tw_command, or 0 if it takes no options */
    const char *operand;         /* what its one argument is, such as "a model"; or NULL */
    const char *required_option; /* or NULL */
    tw_exit (*execute)(tw_job *job);
} tw_cli_command;

/* Ends with a row whose name is NULL. */
extern const tw_cli_command tw_cli_commands[];

/* Fails, suggesting the nearest, if there is no such command. */
TW_MUST_USE tw_exit tw_cli_command_find(const char *name, const tw_cli_command **out_command);
/* The commands that take an option, such as "train, eval". The caller frees the text. */
TW_MUST_USE char *tw_cli_commands_taking(const tw_option_info *option);

tw_exit tw_cli_train(tw_job *job);
tw_exit tw_cli_eval(tw_job *job);
tw_exit tw_cli_run(tw_job *job);
tw_exit tw_cli_inspect(tw_job *job);
tw_exit tw_cli_devices(tw_job *job);
tw_exit tw_cli_check_provider(tw_job *job);
tw_exit tw_cli_ops(tw_job *job);
tw_exit tw_cli_reference(tw_job *job);
tw_exit tw_cli_manual(tw_job *job);
tw_exit tw_cli_completion(tw_job *job);

#endif
