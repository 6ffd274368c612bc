/* Wrapping an input in a container with a right checksum, which no mutation would arrive at. */
#ifndef TW_TESTS_FUZZ_PACKING_H
#define TW_TESTS_FUZZ_PACKING_H

#include "tests/fuzz/fuzz.h"

/* True for one input in count. Packing is slow, and so not worth doing for all. */
bool tw_fuzz_is_one_in(const tw_fuzz_input *input, unsigned count);

/* Both write a file and return its path. */
const char *tw_fuzz_write_gzip(const tw_fuzz_input *input);
const char *tw_fuzz_write_zip(const tw_fuzz_input *input, const char *member, bool deflates);

#endif
