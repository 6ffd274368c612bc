/* Batches from the background thread are those that the loader gathers in line. */
#include "core/data/data_file.h"
#include "core/data/prefetcher.h"
#include "tests/data/files.h"
#include "tests/support/faults.h"

enum {
    EXAMPLES = 12,
    WIDTH = 5,
    BATCH_SIZE = 4,
    ROUNDS = 200
};

static const tw_feed feed = {{"x", TW_F32, {2, {TW_FREE, WIDTH}}, NULL}, false};
static const tw_loader_config config = {.feeds = &feed, .feed_count = 1};
static const int64_t first_examples[BATCH_SIZE] = {3, 1, 11, 0};
static const int64_t other_examples[BATCH_SIZE] = {3, 1, 11, 2};

static tw_loader *loader;
static tw_prefetcher *prefetcher;

/* Its elements count up from 0. */
static void add_array(void)
{
    tw_test_add_array("x", tw_test_npy(TW_F64, TW_SHAPE(EXAMPLES, WIDTH), NULL));
}

static void set_up(void)
{
    add_array();
    TW_ASSERT_OK(tw_test_create_loader(&config, false, &loader));
    TW_ASSERT_OK(tw_prefetcher_create(tw_test_context(), loader, BATCH_SIZE, &prefetcher));
}

static void assert_examples(const tw_batch *batch, const int64_t *examples, int64_t count)
{
    const tw_tensor *x = tw_batch_find(batch, "x");
    tw_test_assert_shape(x->shape, TW_SHAPE(count, WIDTH));
    const float *elements = x->data;
    int64_t wrong = 0;
    for (int64_t i = 0; i < count * WIDTH; i++)
        wrong += (int64_t)elements[i] != examples[i / WIDTH] * WIDTH + i % WIDTH;
    ck_assert_int_eq(wrong, 0);
}

START_TEST(a_batch_outlasts_the_start_of_the_next_and_nothing_is_allocated)
{
    set_up();
    size_t allocations = tw_test_allocation_count();
    tw_test_random random = {1};
    int64_t examples[2][BATCH_SIZE] = {{0}};
    int64_t count = BATCH_SIZE;
    for (int round = 0; round < ROUNDS; round++) {
        const int64_t *current = examples[round % 2];
        int64_t *next = examples[1 - round % 2];
        const tw_batch *batch;
        TW_ASSERT_OK(tw_prefetcher_gather(prefetcher, current, count, &batch));

        int64_t next_count = tw_test_integer(&random, 1, BATCH_SIZE);
        for (int64_t i = 0; i < next_count; i++)
            next[i] = tw_test_integer(&random, 0, EXAMPLES - 1);
        ck_assert(tw_prefetcher_start(prefetcher, next, next_count));
        assert_examples(batch, current, count);
        count = next_count;
    }
    ck_assert_uint_eq(tw_test_allocation_count(), allocations);
    tw_prefetcher_destroy(prefetcher);
}
END_TEST

START_TEST(a_started_batch_waits_while_others_are_gathered)
{
    set_up();
    ck_assert(tw_prefetcher_start(prefetcher, first_examples, BATCH_SIZE));
    const tw_batch *batch;
    TW_ASSERT_OK(tw_prefetcher_gather(prefetcher, other_examples, BATCH_SIZE, &batch));
    assert_examples(batch, other_examples, BATCH_SIZE);
    const void *in_line = tw_batch_at(batch, 0)->data;
    TW_ASSERT_OK(tw_loader_gather(loader, first_examples, 2, &batch));
    assert_examples(batch, first_examples, 2);

    TW_ASSERT_OK(tw_prefetcher_gather(prefetcher, first_examples, BATCH_SIZE, &batch));
    assert_examples(batch, first_examples, BATCH_SIZE);
    ck_assert_ptr_ne(tw_batch_at(batch, 0)->data, in_line);
    tw_prefetcher_destroy(prefetcher);
}
END_TEST

static tw_status decode_example(const tw_array *array, int64_t example, tw_arena *scratch,
                                const void **out_elements)
{
    size_t bytes = WIDTH * sizeof(double);
    *out_elements = tw_arena_copy(scratch, array->elements.start + (size_t)example * bytes, bytes);
    return *out_elements ? NULL : tw_out_of_memory();
}

static tw_status prefetch_decoded_examples(tw_context *context, void *user_data)
{
    (void)user_data;
    tw_dataset *derived;
    tw_data_file *file;
    tw_array *array;
    TW_TRY(tw_dataset_derive(context, tw_test_dataset(), &derived, &file));
    tw_status status = tw_data_file_add_array(file, "x", &array);
    if (!status) {
        *array = *tw_dataset_find(tw_test_dataset(), "x");
        array->find_example = decode_example;
        status = tw_loader_create(context, derived, &config, &loader);
    }
    tw_dataset_destroy(derived);
    TW_TRY(status);

    const tw_batch *batch;
    status = tw_prefetcher_create(context, loader, BATCH_SIZE, &prefetcher);
    if (!status) {
        ck_assert(tw_prefetcher_start(prefetcher, first_examples, BATCH_SIZE));
        status = tw_prefetcher_gather(prefetcher, first_examples, BATCH_SIZE, &batch);
    }
    if (!status) {
        assert_examples(batch, first_examples, BATCH_SIZE);
        ck_assert(!tw_prefetcher_start(prefetcher, other_examples, BATCH_SIZE));
    }
    tw_prefetcher_destroy(prefetcher);
    tw_loader_destroy(loader);
    return status;
}

START_TEST(examples_that_need_memory_are_gathered_in_line)
{
    add_array();
    tw_test_sweep_allocations(prefetch_decoded_examples, NULL);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("prefetcher");
    TCase *batches = tw_test_data_case(suite, "batches");
    tcase_add_test(batches, a_batch_outlasts_the_start_of_the_next_and_nothing_is_allocated);
    tcase_add_test(batches, a_started_batch_waits_while_others_are_gathered);
    tcase_add_test(batches, examples_that_need_memory_are_gathered_in_line);
    return suite;
}
