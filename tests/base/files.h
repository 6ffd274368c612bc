/* Looking at the test's folder, and filling up the disk. */
#ifndef TW_TESTS_FILES_H
#define TW_TESTS_FILES_H

#include "tests/support/suite.h"

/* The names in the test's folder, hidden ones included, sorted and separated by ", ". */
const char *tw_test_listing(void);

/* Makes writes fail past this size in any file. SIZE_MAX lifts the limit. */
void tw_test_limit_file_size(size_t bytes);

#endif
