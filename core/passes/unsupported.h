/* Deciding which nodes cannot be lowered, and reporting them together. */
#ifndef TW_PASSES_UNSUPPORTED_H
#define TW_PASSES_UNSUPPORTED_H

#include "core/passes/lower.h"
#include "core/passes/lower_outline.h"

/* Such as "MatMul 'fc' in local.Linear 'layer1'". NULL when memory runs out. */
const char *tw_statement_origin(const tw_statement *statement, tw_arena *arena);

/* What is known of a model before any shape is. */
typedef struct tw_support {
    tw_outline outline;
    const char **unusable; /* for each symbol, why its declared type rules it out, or NULL */
} tw_support;

/* Borrows model. The result lies in arena. */
TW_MUST_USE tw_status tw_support_survey(const tw_model *model, tw_arena *arena,
                                        tw_support *out_support);

/* These fail with TW_UNSUPPORTED, whose message is the reason alone. */
TW_MUST_USE tw_status tw_support_check_symbol(const tw_support *support, tw_symbol symbol);
TW_MUST_USE tw_status tw_support_check_statement(const tw_support *support,
                                                 const tw_statement *statement);

static inline bool tw_refusals_are_full(const tw_refusals *refusals)
{
    return refusals->bytes >= TW_MOST_REFUSAL_BYTES;
}

/* Takes a TW_UNSUPPORTED error into the list, and passes any other status on. */
TW_MUST_USE tw_status tw_refusals_collect(tw_refusals *refusals, const tw_statement *statement,
                                          tw_status status);
/* One error with all of them, or success if there are none. */
TW_MUST_USE tw_status tw_refusals_report(const tw_refusals *refusals);

#endif
