#include "tests/fuzz/packing.h"

#include <zip.h>
#include <zlib.h>

#include "core/base/map.h"

bool tw_fuzz_is_one_in(const tw_fuzz_input *input, unsigned count)
{
    return tw_hash(input->bytes, input->size) % count == 0;
}

const char *tw_fuzz_write_gzip(const tw_fuzz_input *input)
{
    const char *path = tw_fuzz_path(input, "packed.gz");
    gzFile file = gzopen(path, "wb1");
    TW_FUZZ_CHECK(file && gzfwrite(input->bytes, 1, input->size, file) == input->size);
    TW_FUZZ_CHECK(gzclose(file) == Z_OK);
    return path;
}

const char *tw_fuzz_write_zip(const tw_fuzz_input *input, const char *member, bool deflates)
{
    const char *path = tw_fuzz_path(input, "packed.zip");
    zip_t *zip = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    TW_FUZZ_CHECK(zip);
    zip_source_t *source = zip_source_buffer(zip, input->bytes, input->size, 0);
    TW_FUZZ_CHECK(source && zip_file_add(zip, member, source, 0) == 0);
    TW_FUZZ_CHECK(zip_set_file_compression(zip, 0, deflates ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0) ==
                  0);
    TW_FUZZ_CHECK(zip_close(zip) == 0);
    return path;
}
