/* A folder of .pb record files, as one array for each feature. The files stay mapped, and only the
 * place of each sample is kept in memory. */
#ifndef TW_DATA_RECORD_FOLDER_H
#define TW_DATA_RECORD_FOLDER_H

#include "core/data/data_file.h"

bool tw_record_folder_recognize(const char *path);

/* Checks every sample in the folder at file->path, and adds the arrays. Errors name the record
 * file and the sample. */
TW_MUST_USE tw_status tw_record_folder_read(tw_data_file *file);

#endif
