/* The words that follow a command's name. */
#ifndef TW_CLI_ARGUMENTS_H
#define TW_CLI_ARGUMENTS_H

#include "commands.h"

/* In both functions, words ends with NULL. */

bool tw_arguments_ask_for_help(char *const *words);

/* Sets the job's options and its operand, which borrows a word. Configuration files are read
 * first, wherever they are named, so that flags override them. */
TW_MUST_USE tw_exit tw_arguments_parse(const tw_cli_command *command, char *const *words,
                                       tw_job *job);

#endif
