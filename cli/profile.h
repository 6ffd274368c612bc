/* The table of a training run's profile. */
#ifndef TW_CLI_PROFILE_H
#define TW_CLI_PROFILE_H

#include "console.h"

TW_MUST_USE tw_exit tw_cli_print_profile(tw_trainer *trainer);

#endif
