/* NumPy's .npy format: a magic string, a version, the length of the header, the header, and the
 * elements. */
#ifndef TW_DATA_NPY_H
#define TW_DATA_NPY_H

#include "core/data/data_file.h"

/* Adds the array that fills the rest of the reader. Borrows name. */
TW_MUST_USE tw_status tw_npy_read(tw_data_file *file, const char *name, tw_reader *reader);

#endif
