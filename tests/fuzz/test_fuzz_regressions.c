/* Replays each file regressions/TARGET/STATUS.WHAT, and expects the status that its name gives. */
#include <glob.h>
#include <string.h>

#include "core/base/file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/suite.h"

#define FOLDER TW_TEST_SOURCE_FOLDER "/tests/fuzz/regressions/"

static const char *const code_names[] = {
    [TW_OK] = "ok",
    [TW_INVALID_ARGUMENT] = "invalid-argument",
    [TW_INVALID_MODEL] = "invalid-model",
    [TW_INVALID_DATA] = "invalid-data",
    [TW_UNSUPPORTED] = "unsupported",
    [TW_NOT_FOUND] = "not-found",
    [TW_UNAVAILABLE] = "unavailable",
    [TW_OUT_OF_MEMORY] = "out-of-memory",
};

static glob_t inputs;

START_TEST(an_input_gives_the_status_in_its_name)
{
    const char *path = inputs.gl_pathv[_i];
    char *rest = tw_arena_copy_text(tw_test_arena(), path + strlen(FOLDER));
    tw_fuzz_target target = tw_fuzz_find_target(strsep(&rest, "/"));
    const char *expected = strsep(&rest, ".");
    ck_assert_msg(target, "%s is in the folder of no target", path);

    tw_mapping file;
    TW_ASSERT_OK(tw_mapping_open(path, &file));
    tw_code code = tw_fuzz_execute(target, file.bytes, file.size);
    tw_mapping_close(&file);
    const char *found = code < TW_COUNT_OF(code_names) ? code_names[code] : "another error";
    ck_assert_msg(strcmp(found, expected) == 0, "%s gives %s", path, found);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("fuzz regressions");
    if (glob(FOLDER "*/*", 0, NULL, &inputs) == 0)
        tcase_add_loop_test(tw_test_case(suite, "replay"), an_input_gives_the_status_in_its_name, 0,
                            (int)inputs.gl_pathc);
    return suite;
}
