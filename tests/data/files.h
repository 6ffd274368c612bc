/* Making data files and loaders for the tests. Bytes and paths last until the end of the test. */
#ifndef TW_TESTS_DATA_FILES_H
#define TW_TESTS_DATA_FILES_H

#include "core/data/dataset.h"
#include "core/data/loader.h"
#include "tests/support/suite.h"

typedef struct tw_test_bytes {
    unsigned char *start;
    size_t size;
} tw_test_bytes;

/* A copy of a string literal, without its final zero. */
#define TW_TEST_LITERAL(text) tw_test_append((tw_test_bytes){0}, text, sizeof(text) - 1)

tw_test_bytes tw_test_append(tw_test_bytes first, const void *more, size_t size);
tw_test_bytes tw_test_gzip(tw_test_bytes content);

/* The start of a .npy file, up to its elements. */
tw_test_bytes tw_test_npy_header(int version, const char *dictionary);
/* A .npy file of these numbers cast to dtype, or of 0, 1, 2 and so on if elements is NULL. */
tw_test_bytes tw_test_npy(tw_dtype dtype, tw_shape shape, const double *elements);

typedef struct tw_test_member {
    const char *name;
    tw_test_bytes content;
    bool deflated;
} tw_test_member;

/* A zip archive with zip64 sizes in each member's own header, as NumPy writes it. */
tw_test_bytes tw_test_zip(const tw_test_member *members, size_t count);

/* Writes a file and gives the source "NAME=FILE", or "FILE" if name is NULL. */
const char *tw_test_source(const char *name, const char *file_name, tw_test_bytes content);

/* Adds a test case in which tw_test_dataset starts empty. */
TCase *tw_test_data_case(Suite *suite, const char *name);
tw_dataset *tw_test_dataset(void);
/* Adds the file NAME.npy to that data set. */
void tw_test_add_array(const char *name, tw_test_bytes content);
/* Creates a loader over it, which is destroyed with it. One test may create only one. */
TW_MUST_USE tw_status tw_test_create_loader(const tw_loader_config *config, bool is_whole,
                                            tw_loader **out_loader);

void tw_test_assert_shape(tw_shape actual, tw_shape expected);

#endif
