/* tests/endurance shows that the parser survives running out of memory. */
#include <string.h>

#include "core/base/json_parser.h"
#include "tests/support/suite.h"

static const char *const texts[] = {
    "{\"a\": [1, 2.5, null], \"b\\\"\": \"\\\\\"}",
    " 7 ",
    "\"\"",
    "",
    "1, 2",
    "1] [2",
    "1]",
    "[1",
    "{\"a\": 1}}",
    "{\"a\": 1,\n \"a\": 2}",
    "\"\\",
};

START_TEST(it_agrees_with_jansson_on_the_text_alone)
{
    const char *text = texts[_i];
    json_error_t error;
    json_error_t expected_error;
    json_t *value;
    TW_ASSERT_OK(tw_json_parse(text, strlen(text), JSON_REJECT_DUPLICATES, &value, &error));
    json_t *expected = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &expected_error);
    if (expected) {
        ck_assert(json_equal(value, expected));
    } else {
        ck_assert_ptr_null(value);
        ck_assert_str_eq(error.text, expected_error.text);
        ck_assert_int_eq(error.line, expected_error.line);
        ck_assert_int_eq(error.position, expected_error.position);
    }
    json_decref(value);
    json_decref(expected);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("json parser");
    tcase_add_loop_test(tw_test_case(suite, "parsing"), it_agrees_with_jansson_on_the_text_alone, 0,
                        TW_COUNT_OF(texts));
    return suite;
}
