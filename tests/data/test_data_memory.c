/* Running out of memory at every point, and not allocating what a file merely claims. */
#include "tests/data/files.h"
#include "tests/support/faults.h"

static tw_status gather_and_save(tw_context *context, const tw_dataset *dataset)
{
    const tw_feed feeds[] = {
        {{"pixels", TW_F32, TW_SHAPE(TW_FREE, 1), NULL}, false},
        {{"flags", TW_BOOL, TW_SHAPE(TW_FREE, 2), NULL}, false},
        {{"label", TW_I64, TW_SHAPE(TW_FREE), NULL}, true},
    };
    tw_loader *loader;
    TW_TRY(tw_loader_create(
        context, dataset,
        &(tw_loader_config){.feeds = feeds, .feed_count = 3, .normalize = "0.5,2"}, &loader));
    const tw_batch *batch;
    tw_status status = tw_loader_gather(loader, (int64_t[]){1}, 1, &batch);
    if (!status)
        status = tw_loader_gather(loader, (int64_t[]){1, 0}, 2, &batch);
    if (!status)
        status = tw_tensor_save(context, tw_batch_at(batch, 0), tw_test_path("saved.npy"));
    tw_loader_destroy(loader);
    return status;
}

/* user_data is an array of sources that ends with NULL. */
static tw_status use_sources(tw_context *context, void *user_data)
{
    tw_dataset *dataset;
    tw_status status = tw_dataset_create(context, &dataset);
    for (const char *const *source = user_data; *source && !status; source++)
        status = tw_dataset_add(dataset, *source);
    if (!status)
        status = gather_and_save(context, dataset);
    tw_dataset_destroy(dataset);
    return status;
}

START_TEST(any_allocation_may_fail)
{
    tw_test_bytes flags =
        tw_test_npy_header(1, "{'descr': '|b1', 'fortran_order': True, 'shape': (2, 2)}");
    const tw_test_member members[] = {
        {"flags.npy", tw_test_append(flags, "\0\1\2\3", 4), false},
        {"unused.npy", tw_test_npy(TW_U8, TW_SHAPE(100000), NULL), true},
    };
    const char *sources[] = {
        tw_test_source("pixels", "pixels.gz",
                       tw_test_gzip(TW_TEST_LITERAL("\0\0\x08\1\0\0\0\2ab"))),
        tw_test_source("label", "label.idx", TW_TEST_LITERAL("\0\0\x0b\1\0\0\0\2\0\1\0\2")),
        tw_test_source(NULL, "rest.npz", tw_test_zip(members, TW_COUNT_OF(members))),
        NULL,
    };
    tw_test_sweep sweep = {.persistent = _i};
    tw_test_sweep_allocations_with(sweep, use_sources, sources);

    /* Now an array is missing, and the message about it takes memory too. */
    sweep.outcome = TW_INVALID_DATA;
    tw_test_sweep_allocations_with(sweep, use_sources, sources + 1);
}
END_TEST

START_TEST(false_claims_allocate_little)
{
    tw_test_bytes long_data =
        tw_test_npy_header(1, "{'descr': '<f4', 'fortran_order': False, 'shape': (100000000,)}");
    tw_test_bytes long_header = TW_TEST_LITERAL("\x93NUMPY\2\0\xff\xff\xff\x7f{'descr'");
    tw_test_bytes long_idx = TW_TEST_LITERAL("\0\0\x08\1\x7f\0\0\0abcdefgh");
    const char *sources[] = {
        tw_test_source("x", "data.gz", tw_test_gzip(long_data)),
        tw_test_source("x", "header.gz", tw_test_gzip(long_header)),
        tw_test_source("x", "idx.gz", tw_test_gzip(long_idx)),
        tw_test_source(NULL, "data.npz", tw_test_zip(&(tw_test_member){"x", long_data, true}, 1)),
    };
    for (size_t i = 0; i < TW_COUNT_OF(sources); i++) {
        const char *source[] = {sources[i], NULL};
        size_t largest_bytes;
        TW_ASSERT_FAILS(tw_test_watch_allocations(use_sources, source, &largest_bytes),
                        TW_INVALID_DATA, "is cut short");
        ck_assert_uint_le(largest_bytes, 1 << 17);
    }
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("data memory");
    TCase *memory = tw_test_case(suite, "memory");
    tcase_add_loop_test(memory, any_allocation_may_fail, 0, 2);
    tcase_add_test(memory, false_claims_allocate_little);
    return suite;
}
