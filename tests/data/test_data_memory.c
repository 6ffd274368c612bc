/* Running out of memory at every point, and not allocating what a file merely claims. */
#include <stdlib.h>

#include "tests/data/files.h"

typedef struct faults {
    size_t failing_allocation;
    bool persistent;
    size_t allocations, live_allocations, largest_request;
} faults;

static void *faulty_allocate(void *user_data, size_t bytes)
{
    faults *state = user_data;
    size_t number = state->allocations++;
    if (bytes > state->largest_request)
        state->largest_request = bytes;
    if (number == state->failing_allocation ||
        (state->persistent && number > state->failing_allocation))
        return NULL;
    state->live_allocations++;
    return malloc(bytes);
}

static void faulty_deallocate(void *user_data, void *memory)
{
    faults *state = user_data;
    state->live_allocations--;
    free(memory);
}

static tw_status gather_and_save(tw_context *context, const tw_dataset *dataset)
{
    const tw_feed feeds[] = {
        {{"pixels", TW_F32, TW_SHAPE(TW_FREE, 1), NULL}, false},
        {{"flags", TW_BOOL, TW_SHAPE(TW_FREE, 2), NULL}, false},
        {{"label", TW_I64, TW_SHAPE(TW_FREE), NULL}, true},
    };
    tw_loader *loader;
    TW_TRY(tw_loader_create(context, dataset, &(tw_loader_config){feeds, 3, "0.5,2"}, &loader));
    const tw_batch *batch;
    tw_status status = tw_loader_gather(loader, (int64_t[]){1}, 1, &batch);
    if (!status)
        status = tw_loader_gather(loader, (int64_t[]){1, 0}, 2, &batch);
    if (!status)
        status = tw_tensor_save(context, tw_batch_at(batch, 0), tw_test_path("saved.npy"));
    tw_loader_destroy(loader);
    return status;
}

/* sources ends with NULL. */
static tw_status use_sources(faults *state, const char *const *sources)
{
    tw_allocator allocator = {sizeof allocator, state, faulty_allocate, faulty_deallocate};
    tw_context *context;
    TW_TRY(tw_context_create(&allocator, &context));
    tw_dataset *dataset;
    tw_status status = tw_dataset_create(context, &dataset);
    for (; *sources && !status; sources++)
        status = tw_dataset_add(dataset, *sources);
    if (!status)
        status = gather_and_save(context, dataset);
    tw_dataset_destroy(dataset);
    tw_context_destroy(context);
    ck_assert_uint_eq(state->live_allocations, 0);
    return status;
}

static void fail_each_allocation(const char *const *sources, bool persistent, tw_code otherwise)
{
    for (size_t failing = 0;; failing++) {
        faults state = {.failing_allocation = failing, .persistent = persistent};
        tw_status status = use_sources(&state, sources);
        bool fired = state.allocations > failing;
        TW_ASSERT_FAILS(status, fired ? TW_OUT_OF_MEMORY : otherwise, "");
        if (!fired)
            return;
    }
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
    fail_each_allocation(sources, _i, TW_OK);

    /* Now an array is missing, and the message about it takes memory too. */
    fail_each_allocation(sources + 1, _i, TW_INVALID_DATA);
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
        faults state = {.failing_allocation = SIZE_MAX};
        TW_ASSERT_FAILS(use_sources(&state, (const char *[]){sources[i], NULL}), TW_INVALID_DATA,
                        "is cut short");
        ck_assert_uint_le(state.largest_request, 1 << 17);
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
