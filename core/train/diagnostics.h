/* What the options for looking into a trainer's steps set up: the profile, and dumps of graphs. */
#ifndef TW_TRAIN_DIAGNOSTICS_H
#define TW_TRAIN_DIAGNOSTICS_H

#include "core/train/trainer.h"

/* Starts any profile, and makes and tests the folder for any dumps. */
TW_MUST_USE tw_status tw_diagnostics_set_up(tw_trainer *trainer);

TW_MUST_USE tw_status tw_diagnostics_write_trace(const tw_trainer *trainer);

/* The dumps of one compilation. */
typedef struct tw_graph_dump {
    const tw_trainer *trainer;
    tw_step_kind kind;
} tw_graph_dump;

/* A tw_pass_observer for a tw_graph_dump, which writes the graphs that the options ask for. */
TW_MUST_USE tw_status tw_graph_dump_write(void *dump, size_t pass, const tw_graph *graph);

#endif
