/* Matching a data set's arrays to a loader's feeds by name. */
#ifndef TW_DATA_MATCH_H
#define TW_DATA_MATCH_H

#include "core/base/arena.h"
#include "core/data/loader.h"

/* Fails unless every feed has an array, with one error that names all that are missing. */
TW_MUST_USE tw_status tw_match_require_arrays(tw_arena *arena, const tw_dataset *dataset,
                                              const tw_loader_config *config);

/* Logs a notice for each array that no feed takes. */
void tw_match_report_unused(tw_context *context, const tw_dataset *dataset,
                            const tw_loader_config *config);

#endif
