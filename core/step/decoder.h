/* What the inputs of a language model are for, as their names tell. */
#ifndef TW_STEP_DECODER_H
#define TW_STEP_DECODER_H

#include "core/onnx/model.h"

typedef enum tw_decoder_role {
    TW_DECODER_UNKNOWN,
    TW_DECODER_TOKENS,
    TW_DECODER_LABELS, /* which the model shifts itself */
    TW_DECODER_MASK,
    TW_DECODER_POSITIONS,
    TW_DECODER_TOKEN_TYPES,
    TW_DECODER_PAST,
    TW_DECODER_CACHE_SWITCH,
} tw_decoder_role;

typedef struct tw_decoder {
    const tw_model *model;
    const tw_tensor *tokens; /* the input that takes them */
    int64_t length;          /* of a sequence */
} tw_decoder;

/* length is the sequence-length option. Fails if no input takes tokens, or if neither the option
 * nor the model gives a length, or if they disagree. */
TW_MUST_USE tw_status tw_decoder_describe(const tw_model *model, int64_t length,
                                          tw_decoder *out_decoder);

/* input is one of the model's. */
tw_decoder_role tw_decoder_role_of(const tw_decoder *decoder, const tw_tensor *input);
/* The input's description, with the sizes that a sequence without a past gives to its axes after
 * the first. That of an unknown input is unchanged. */
TW_MUST_USE tw_status tw_decoder_size_input(const tw_decoder *decoder, const tw_tensor *input,
                                            tw_tensor *out_sized);

/* Gives the initializer whose rows the tokens select, or NULL if none is found. */
TW_MUST_USE tw_status tw_decoder_find_embedding(const tw_decoder *decoder, tw_arena *arena,
                                                const tw_tensor **out_embedding);

#endif
