/* The words for an option that the help, the reference page and the man page share. */
#ifndef TW_CLI_OPTION_TEXT_H
#define TW_CLI_OPTION_TEXT_H

#include "console.h"

/* Such as "--seed N". The caller frees it. */
TW_MUST_USE char *tw_cli_option_usage(const tw_option_info *option);
/* The help text, followed by the values that are allowed. The caller frees it. */
TW_MUST_USE char *tw_cli_option_description(const tw_option_info *option);
/* False where there is none, and for a flag that is off unless it is given. */
bool tw_cli_option_has_notable_default(const tw_option_info *option);

#endif
