#include "tests/ranks/members.h"

#include "core/checkpoint/folder.h"

void tw_test_add_setting(tw_test_settings *settings, const char *name, const char *value)
{
    size_t count = 0;
    while (settings->words[2 * count])
        count++;
    ck_assert_uint_lt(count, TW_TEST_MOST_SETTINGS);
    settings->words[2 * count] = name;
    settings->words[2 * count + 1] = value;
}

void tw_test_apply_settings(const tw_test_settings *settings, tw_options *options)
{
    for (const char *const *next = settings->words; *next; next += 2)
        TW_ASSERT_OK(tw_options_set(options, next[0], next[1]));
}

void tw_test_draw_examples(tw_test_random *random, tw_shape shape, int64_t classes, double *out_x,
                           int64_t *out_labels)
{
    for (int64_t example = 0; example < shape.dims[0]; example++) {
        out_labels[example] = tw_test_integer(random, 0, classes - 1);
        for (int64_t i = 0; i < shape.dims[1]; i++)
            *out_x++ = tw_test_real(random, -1, 1);
    }
}

/* ---- Members ---- */

/* The trainer takes its memory from context. A failure is that of all ranks. */
static tw_status try_joining(tw_test_rank *rank, tw_context *context, ProtobufCBinaryData bytes,
                             tw_test_member *out_member)
{
    *out_member = (tw_test_member){.rank = rank};
    TW_ASSERT_OK(tw_batch_create(rank->context, &out_member->batch));
    tw_model *model = NULL;
    tw_status status =
        tw_world_agree(rank->world, tw_model_load_memory(context, bytes.data, bytes.len, &model));
    if (!status)
        status = tw_trainer_create_in(rank->world, model, rank->options, &out_member->trainer);
    tw_model_destroy(model);
    return status;
}

tw_test_member tw_test_join(tw_test_rank *rank, ProtobufCBinaryData model)
{
    tw_test_member member;
    TW_ASSERT_OK(try_joining(rank, rank->context, model, &member));
    return member;
}

void tw_test_leave(tw_test_member *member)
{
    tw_batch_destroy(member->batch);
    tw_trainer_destroy(member->trainer);
}

const tw_batch *tw_test_take(const tw_test_member *member, tw_shape x_shape, const double *x,
                             int64_t count, const int64_t *labels)
{
    TW_ASSERT_OK(tw_batch_set(member->batch, "x", TW_F64, x_shape.rank, x_shape.dims, x));
    TW_ASSERT_OK(tw_batch_set(member->batch, "label", TW_I64, 1, &count, labels));
    return member->batch;
}

/* ---- Running out of memory ---- */

typedef struct starved_run {
    const tw_test_starvation *starvation;
    tw_context *starved_context;
    tw_status statuses[TW_TEST_MOST_RANKS];
} starved_run;

static void work(tw_test_rank *rank)
{
    starved_run *run = rank->data;
    const tw_test_starvation *starvation = run->starvation;
    starvation->set_options(rank->options);
    bool is_starved = rank->rank == starvation->starved_rank;
    tw_context *context = is_starved ? run->starved_context : rank->context;

    tw_test_member member;
    tw_status status = try_joining(rank, context, starvation->model, &member);
    run->statuses[rank->rank] = status ? status : starvation->work(&member);
    tw_test_leave(&member);
}

static tw_status run_starved(tw_context *context, void *data)
{
    const tw_test_starvation *starvation = data;
    starved_run run = {starvation, context, {NULL}};
    tw_test_run_ranks(starvation->size, work, &run);
    if (starvation->checkpoint)
        tw_folder_discard(starvation->checkpoint);

    tw_status own = run.statuses[starvation->starved_rank];
    for (int rank = 0; rank < starvation->size; rank++) {
        ck_assert_int_eq(run.statuses[rank] != NULL, own != NULL);
        if (rank != starvation->starved_rank)
            tw_status_destroy(run.statuses[rank]);
    }
    return own;
}

void tw_test_starve_one_rank(tw_test_sweep sweep, tw_test_starvation starvation)
{
    tw_test_sweep_allocations_with(sweep, run_starved, &starvation);
}
