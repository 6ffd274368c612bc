/* Arenas, vectors, maps and text. */
#include <stdalign.h>
#include <string.h>

#include "core/base/map.h"
#include "core/base/text.h"
#include "tests/support/faults.h"

enum {
    MANY = 2000
};

START_TEST(arena_memory_is_zeroed_aligned_and_separate)
{
    static const size_t sizes[] = {0, 1, 7, 100, 8191, 8193, 100000, 3, 8000, 8000, 8000, 8000};
    static const unsigned char zeros[100000];
    unsigned char *blocks[TW_COUNT_OF(sizes)];
    for (size_t i = 0; i < TW_COUNT_OF(sizes); i++) {
        blocks[i] = tw_arena_allocate(tw_test_arena(), sizes[i], 1);
        ck_assert_ptr_nonnull(blocks[i]);
        ck_assert_uint_eq((uintptr_t)blocks[i] % alignof(max_align_t), 0);
        ck_assert(memcmp(blocks[i], zeros, sizes[i]) == 0);
        memset(blocks[i], (int)i, sizes[i]);
    }
    for (size_t i = 1; i < TW_COUNT_OF(sizes); i++)
        ck_assert(blocks[i][0] == i && blocks[i][sizes[i] - 1] == i);
}
END_TEST

START_TEST(an_arena_refuses_overflow_and_can_be_reused)
{
    tw_arena arena = {.context = tw_test_context()};
    ck_assert_ptr_null(tw_arena_allocate(&arena, SIZE_MAX / 2 + 2, 2));
    ck_assert_ptr_null(tw_arena_allocate(&arena, SIZE_MAX - 4, 1));
    ck_assert_str_eq(tw_arena_format(&arena, "%s-%d", "a", 1), "a-1");
    tw_arena_release(&arena);
    ck_assert_str_eq(tw_arena_copy_text(&arena, "again"), "again");
    tw_arena_release(&arena);
}
END_TEST

START_TEST(vectors_keep_their_items_as_they_grow)
{
    TW_VECTOR(int) numbers = {0};
    for (int i = 0; i < MANY; i++)
        ck_assert(TW_APPEND(tw_test_arena(), &numbers, 3 * i));
    ck_assert_uint_eq(numbers.count, MANY);
    for (int i = 0; i < MANY; i++)
        ck_assert_int_eq(numbers.items[i], 3 * i);
}
END_TEST

START_TEST(maps_find_what_was_put)
{
    static int keys[MANY];
    tw_map map = {0};
    ck_assert_ptr_null(tw_map_find_name(&map, "absent"));
    for (int i = 0; i < MANY; i++) {
        keys[i] = i;
        ck_assert(tw_map_put(&map, tw_test_arena(), &keys[i], sizeof keys[i], &keys[i]));
    }
    for (int i = 0; i < 2 * MANY; i++)
        ck_assert_ptr_eq(tw_map_find(&map, &i, sizeof i), i < MANY ? &keys[i] : NULL);
}
END_TEST

START_TEST(maps_replace_values_and_tell_prefixes_apart)
{
    tw_map map = {0};
    ck_assert(tw_map_put_name(&map, tw_test_arena(), "", "empty"));
    ck_assert(tw_map_put_name(&map, tw_test_arena(), "weight", "old"));
    ck_assert(tw_map_put_name(&map, tw_test_arena(), "weight", "new"));
    ck_assert_uint_eq(map.count, 2);
    ck_assert_str_eq(tw_map_find_name(&map, ""), "empty");
    ck_assert_str_eq(tw_map_find_name(&map, "weight"), "new");
    ck_assert_ptr_null(tw_map_find_name(&map, "weigh"));
    ck_assert_ptr_null(tw_map_find(&map, "weight", sizeof "weight"));
}
END_TEST

/* Random streams are derived from them, so a change would break resumed runs. */
START_TEST(hashes_never_change)
{
    ck_assert_uint_eq(tw_hash("trainwright", 11), 0xe8c097ebcd7ac102U);
    ck_assert_uint_eq(tw_hash_combine(1, 2), 0x81a5c1377856b73U);
}
END_TEST

START_TEST(text_grows_and_lists)
{
    tw_text text = {.arena = tw_test_arena()};
    ck_assert_str_eq(tw_text_get(&text), "");
    tw_text_append_item(&text, "a");
    tw_text_append_item(&text, "b");
    tw_text_append(&text, " and %d more", 12);
    ck_assert_str_eq(tw_text_get(&text), "a, b and 12 more");
    ck_assert(!text.failed);
}
END_TEST

START_TEST(the_nearest_name_is_suggested)
{
    tw_suggestion suggestion = {.wanted = "Epoch"};
    tw_suggestion_offer(&suggestion, "steps");
    tw_suggestion_offer(&suggestion, "epochs");
    tw_suggestion_offer(&suggestion, "seed");
    ck_assert_str_eq(suggestion.nearest, "epochs");
    ck_assert_uint_eq(suggestion.distance, 1);

    tw_suggestion initials = {.wanted = "lr"};
    tw_suggestion_offer(&initials, "loss");
    tw_suggestion_offer(&initials, "learning-rate");
    ck_assert_str_eq(initials.nearest, "learning-rate");
}
END_TEST

static tw_status fill_containers(tw_context *context, void *user_data)
{
    (void)user_data;
    tw_arena arena = {.context = context};
    tw_text text = {.arena = &arena};
    TW_VECTOR(char *) names = {0};
    tw_map map = {0};

    bool filled = true;
    for (int i = 0; filled && i < 40; i++) {
        char *name = tw_arena_format(&arena, "%1000d", i);
        filled =
            name && TW_APPEND(&arena, &names, name) && tw_map_put_name(&map, &arena, name, name);
        tw_text_append(&text, "%1000d", i);
    }
    tw_arena_release(&arena);
    return filled && !text.failed ? NULL : tw_out_of_memory();
}

START_TEST(every_allocation_may_fail)
{
    tw_test_sweep_allocations(fill_containers, NULL);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("containers");
    TCase *tests = tw_test_case(suite, "containers");
    tcase_add_test(tests, arena_memory_is_zeroed_aligned_and_separate);
    tcase_add_test(tests, an_arena_refuses_overflow_and_can_be_reused);
    tcase_add_test(tests, vectors_keep_their_items_as_they_grow);
    tcase_add_test(tests, maps_find_what_was_put);
    tcase_add_test(tests, maps_replace_values_and_tell_prefixes_apart);
    tcase_add_test(tests, hashes_never_change);
    tcase_add_test(tests, text_grows_and_lists);
    tcase_add_test(tests, the_nearest_name_is_suggested);
    tcase_add_test(tests, every_allocation_may_fail);
    return suite;
}
