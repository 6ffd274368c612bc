/* What --help prints, made from the tables of commands and options. */
#ifndef TW_CLI_HELP_H
#define TW_CLI_HELP_H

#include "commands.h"

void tw_help_overview(FILE *stream);
void tw_help_command(const tw_cli_command *command);

#endif
