/* What is known about each opcode of an elementwise program. */
#ifndef TW_OPS_OPCODES_H
#define TW_OPS_OPCODES_H

#include "core/graph/op.h"

#define TW_OPCODE_COUNT (TW_EW_SELECT + 1)
#define TW_MAX_ARITY 3

/* ---- Signatures (opcodes.c, which also has the names and arities of ops/registry.h) ---- */

bool tw_opcode_is_known(tw_opcode opcode);
bool tw_opcode_compares(tw_opcode opcode);
/* Whether the opcode works on operands of this type. A select's condition is no operand. */
bool tw_opcode_accepts(tw_opcode opcode, tw_dtype dtype);
/* The types that it accepts, such as "floats". */
const char *tw_opcode_accepted_types(tw_opcode opcode);

/* ---- Meaning (arithmetic.c) ---- */

/* Computes one of the opcodes from TW_EW_NOT to TW_EW_LESS_EQUAL on operands of this type, in
 * double or in 64 bits, and does not narrow the result. Those with one argument ignore b. */
tw_scalar tw_opcode_compute(tw_opcode opcode, tw_dtype dtype, tw_scalar a, tw_scalar b);

/* ---- Derivatives (derivatives.c) ---- */

/* The gradient rule of a node whose inputs are the opcode's arguments and whose output is its
 * result. */
void tw_opcode_gradient(tw_opcode opcode, const tw_backward *backward);

#endif
