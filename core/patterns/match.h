/* The words in which patterns describe nodes. Those that take a node accept NULL, as no match. */
#ifndef TW_PATTERNS_MATCH_H
#define TW_PATTERNS_MATCH_H

#include "core/patterns/matcher.h"
#include "ops/rules.h"

/* The most nodes that a pattern follows in a row, which keeps a sweep linear. */
#define TW_LONGEST_CHAIN 16

/* ---- Nodes ---- */

static inline bool tw_applies(const tw_node *node, const tw_op *op)
{
    return node && node->op == op;
}

/* Whether the node is elementwise, and this is its operation. */
bool tw_computes(const tw_node *node, tw_opcode opcode);
/* A cast among f16, bf16 and f32, which a composite makes needless by working in f32. */
bool tw_changes_precision(const tw_node *node);

/* The x of x * factor, factor * x or x / (1 / factor), for a known number. Otherwise NULL. */
tw_value *tw_scaled_input(const tw_node *node, double *out_factor);
/* The x of x + amount or amount + x, for a known number. Otherwise NULL. */
tw_value *tw_offset_input(const tw_node *node, double *out_amount);

/* ---- Values ---- */

/* Whether it holds floats, and at least one. */
bool tw_has_floats(const tw_value *value);
/* Whether every element is one known float. */
bool tw_is_number(const tw_value *value, double *out_number);
bool tw_is_exactly(const tw_value *value, double number);
/* Whether found is expected, but for a few roundings to dtype. */
bool tw_is_about(double found, double expected, tw_dtype dtype);

/* What the value is a broadcast of, or else the value. */
tw_value *tw_before_broadcasts(tw_value *value);
/* The shape of that, with leading axes of size 1 up to the value's rank. */
tw_shape tw_unrepeated_shape(tw_value *value);
/* Whether the value is a tensor over the axes begin to end - 1, repeated along all others. */
bool tw_spans_only(tw_value *value, int begin, int end);
/* Builds that tensor as a vector. */
tw_value *tw_as_vector(tw_value *value);

/* The last of the changes of precision that alone use the value in turn, or else the value. */
tw_value *tw_after_casts(const tw_matcher *matcher, tw_value *value);

#endif
