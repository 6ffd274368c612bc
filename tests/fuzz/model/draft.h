/* A parsed model that is being mutated. Running out of memory here ends the process. */
#ifndef TW_TESTS_FUZZ_MODEL_DRAFT_H
#define TW_TESTS_FUZZ_MODEL_DRAFT_H

#include "core/onnx/model.h"
#include "core/onnx/parts.h"

typedef struct tw_draft {
    tw_arena *arena; /* holds all of it */
    Onnx__ModelProto *model;
    tw_parts parts; /* as they were before any change */
    uint64_t random_state;
} tw_draft;

/* False unless the bytes are a model that has a graph. */
bool tw_draft_parse(const unsigned char *bytes, size_t size, tw_arena *arena, unsigned seed,
                    tw_draft *out_draft);

void *tw_draft_allocate(tw_draft *draft, size_t count, size_t item_size);
/* A new message of the kind that descriptor describes. */
void *tw_draft_create(tw_draft *draft, const ProtobufCMessageDescriptor *descriptor);
/* A copy of a list, with room for one more item. */
void *tw_draft_grow(tw_draft *draft, const void *items, size_t count, size_t item_size);

/* Appends to a repeated field. */
#define TW_DRAFT_APPEND(draft, message, field, item)                                 \
    ((message)->field = tw_draft_grow(draft, (message)->field, (message)->n_##field, \
                                      sizeof(__typeof__(*(message)->field))),        \
     (message)->field[(message)->n_##field++] = (item))

/* ---- Drawing at random ---- */

/* From 0 to count - 1. */
size_t tw_draw_index(tw_draft *draft, size_t count);
bool tw_draw_one_in(tw_draft *draft, size_t count);
/* Mostly small or close to old, and otherwise at the edge of some range. */
int64_t tw_draw_integer(tw_draft *draft, int64_t old);
double tw_draw_real(tw_draft *draft);
/* One of some words that are separated by spaces. */
char *tw_draw_word(tw_draft *draft, const char *words);
/* One of the model's messages of a kind, or NULL if it has none. */
void *tw_draw_part(tw_draft *draft, const ProtobufCMessageDescriptor *kind);
/* The name of one of the model's tensors. */
char *tw_draw_name(tw_draft *draft);
char *tw_draw_new_name(tw_draft *draft);

/* ---- Mutations. Each does nothing if the model lacks what it changes. ---- */

/* mutate_tensors.c */
void tw_mutate_size_everywhere(tw_draft *draft);
void tw_mutate_shape(tw_draft *draft);
void tw_mutate_type(tw_draft *draft);
void tw_mutate_elements(tw_draft *draft);
void tw_mutate_storage(tw_draft *draft);

/* mutate_nodes.c */
void tw_mutate_attribute(tw_draft *draft);
void tw_mutate_op(tw_draft *draft);
void tw_mutate_wiring(tw_draft *draft);
void tw_mutate_by_inserting(tw_draft *draft);

#endif
