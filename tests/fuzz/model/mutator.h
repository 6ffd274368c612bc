/* Changing a model as a model. Changed bytes seldom leave a graph that gets past loading. */
#ifndef TW_TESTS_FUZZ_MODEL_MUTATOR_H
#define TW_TESTS_FUZZ_MODEL_MUTATOR_H

#include <stddef.h>

/* Both return the result's size, or 0 if an input does not parse or the result has no room. */

size_t tw_fuzz_mutate_model(unsigned char *bytes, size_t size, size_t capacity, unsigned seed);
/* Gives the first model some of the second's attributes, or all of its nodes. */
size_t tw_fuzz_cross_models(const unsigned char *first, size_t first_size,
                            const unsigned char *second, size_t second_size,
                            unsigned char *out_bytes, size_t capacity, unsigned seed);

#endif
