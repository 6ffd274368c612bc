/* libFuzzer's hooks for mutation, which only the program for the model target has. */
#include <stdint.h>

#include "tests/fuzz/model/mutator.h"

/* One mutation in this many is of bytes, for the wire format and for the text in names. */
#define BYTE_MUTATION_ODDS 10

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out_bytes, size_t capacity,
                                 unsigned seed);

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    size_t new_size =
        seed % BYTE_MUTATION_ODDS == 0 ? 0 : tw_fuzz_mutate_model(bytes, size, capacity, seed);
    return new_size > 0 ? new_size : LLVMFuzzerMutate(bytes, size, capacity);
}

/* libFuzzer picks this as often as the other, and picks again if it gives 0. Crossing makes
 * models large and mostly invalid, so it is declined most of the time. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out_bytes, size_t capacity,
                                 unsigned seed)
{
    const unsigned odds = 12;
    if (seed % odds != 0)
        return 0;
    return tw_fuzz_cross_models(first, first_size, second, second_size, out_bytes, capacity, seed);
}
