/* An elementwise program, translated into spans over tiles. All conversions have become steps. */
#ifndef TW_CPU_PRIMITIVES_PROGRAM_H
#define TW_CPU_PRIMITIVES_PROGRAM_H

#include "spans/conversion.h"
#include "walk.h"

/* An instruction's result is made by at most a whole conversion, and then changes form once each
 * way; a right shift also converts its argument. */
#define TW_CPU_STEPS_PER_INSTRUCTION (TW_CPU_MAX_HOPS + 3)
#define TW_CPU_MAX_STEPS (TW_MAX_INSTRUCTIONS * TW_CPU_STEPS_PER_INSTRUCTION)

typedef enum tw_cpu_action {
    TW_CPU_FILL,  /* repeats the constant */
    TW_CPU_READ,  /* takes an input's elements, where they lie if it can */
    TW_CPU_APPLY, /* calls the span */
} tw_cpu_action;

/* Gives a tile of elements. */
typedef struct tw_cpu_program_step {
    tw_cpu_action action;
    bool is_invariant; /* gives the same for every tile, so a thread does it once */
    int slot;          /* the buffer that it may write */
    int last_use;      /* the last step that reads it, or the number of steps if a write does */

    tw_cpu_element constant;
    size_t constant_size;

    int access;     /* of a read */
    bool must_copy; /* because a write may replace the input before another has used it */

    tw_cpu_span *span;
    int arg_count;
    int args[3]; /* earlier steps */
} tw_cpu_program_step;

typedef struct tw_cpu_access {
    tw_cpu_walk walk;
    size_t operand;
    int step; /* the one that gives its elements */
} tw_cpu_access;

/* For each tile, all steps run and then all outputs are written. */
typedef struct tw_cpu_program {
    int step_count, read_count, write_count, slot_count;
    tw_cpu_program_step *steps;
    tw_cpu_access *reads, *writes;
} tw_cpu_program;

bool tw_cpu_program_is_known(const tw_cpu_vectors *vectors, const tw_node_view *node,
                             tw_message *out_reason);

/* For a known program. The result's arrays lie in storage, which has the size given here. */
size_t tw_cpu_program_bytes(const tw_node_view *node);
tw_cpu_program tw_cpu_program_translate(const tw_cpu_vectors *vectors, const tw_node_view *node,
                                        void *storage);

#endif
