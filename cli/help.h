/* Help and the reference page, both made from the table of options. */
#ifndef TW_CLI_HELP_H
#define TW_CLI_HELP_H

#include "commands.h"

void tw_help_overview(FILE *stream);
void tw_help_command(const tw_cli_command *command);

/* The options command. */
tw_exit tw_cli_reference(tw_job *job);

#endif
