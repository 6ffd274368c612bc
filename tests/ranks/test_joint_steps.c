/* Training through the C API on ranks that are threads, against one trainer with all the data. */
#include <math.h>
#include <sched.h>
#include <stdlib.h>

#include "core/train/trainer.h"
#include "tests/ranks/members.h"

enum {
    WIDTH = 70, /* more than the grain of a bucket, so that ZeRO splits the matrices */
    EXAMPLE_COUNT = 8,
    WEIGHT_COUNT = 2 * WIDTH * WIDTH + WIDTH,
};

/* What the ranks share. They only read it, but for their own rows of found. */
static struct {
    ProtobufCBinaryData model;
    tw_test_settings settings;
    const char *checkpoint;
    double x[EXAMPLE_COUNT * WIDTH];
    int64_t labels[EXAMPLE_COUNT];
    double found[TW_TEST_MOST_RANKS][WEIGHT_COUNT];
} scene;

/* y = tanh(x first) last, and for a batch of several examples plus bias. */
static void set_scene(void)
{
    tw_test_random random = {1};
    Onnx__ModelProto *model = tw_test_model(17);
    Onnx__GraphProto *graph = model->graph;
    tw_test_model_input(graph, "x", TW_F64, TW_SHAPE(TW_FREE, WIDTH));
    tw_test_random_initializer(graph, "first", &random, TW_F64, TW_SHAPE(WIDTH, WIDTH), -0.2, 0.2);
    tw_test_random_initializer(graph, "last", &random, TW_F64, TW_SHAPE(WIDTH, WIDTH), -0.2, 0.2);
    tw_test_random_initializer(graph, "bias", &random, TW_F64, TW_SHAPE(WIDTH), -1, 1);
    tw_test_initializer(graph, "one_row", TW_I64, TW_SCALAR_SHAPE, (double[]){WIDTH});
    tw_test_node(graph, "MatMul", "x first", "product");
    tw_test_node(graph, "Tanh", "product", "hidden");
    tw_test_node(graph, "MatMul", "hidden last", "plain");
    tw_test_node(graph, "Size", "x", "size");
    tw_test_node(graph, "Greater", "size one_row", "has_several");
    Onnx__NodeProto *choice = tw_test_node(graph, "If", "has_several", "y");
    Onnx__GraphProto *several = tw_test_set_graph(choice, "then_branch");
    tw_test_node(several, "Add", "plain bias", "biased");
    tw_test_model_output(several, "biased", TW_F64, TW_TEST_ANY_SHAPE);
    Onnx__GraphProto *single = tw_test_set_graph(choice, "else_branch");
    tw_test_node(single, "Identity", "plain", "unbiased");
    tw_test_model_output(single, "unbiased", TW_F64, TW_TEST_ANY_SHAPE);
    tw_test_model_output(graph, "y", TW_F64, TW_SHAPE(TW_FREE, WIDTH));

    memset(&scene, 0, sizeof scene);
    scene.model = tw_test_model_bytes(model);
    tw_test_draw_examples(&random, TW_SHAPE(EXAMPLE_COUNT, WIDTH), WIDTH, scene.x, scene.labels);
}

/* ---- One rank's trainer ---- */

static void set_options(tw_options *options)
{
    static const tw_test_settings common = {{
        "loss",
        "cross-entropy",
        "device",
        "reference",
        "optimizer",
        "sgd",
        "momentum",
        "0.9",
        "learning-rate",
        "0.5",
        "weight-decay",
        "0.01",
    }};
    tw_test_apply_settings(&common, options);
    tw_test_apply_settings(&scene.settings, options);
}

static tw_test_member join(tw_test_rank *rank)
{
    set_options(rank->options);
    return tw_test_join(rank, scene.model);
}

static void leave(tw_test_member *self)
{
    TW_ASSERT_OK(tw_trainer_get(self->trainer, TW_WEIGHTS, NULL, scene.found[self->rank->rank],
                                sizeof scene.found[0]));
    tw_test_leave(self);
}

static const tw_batch *take(const tw_test_member *self, tw_range examples)
{
    return tw_test_take(self, TW_SHAPE(examples.count, WIDTH), &scene.x[examples.first * WIDTH],
                        examples.count, &scene.labels[examples.first]);
}

/* One update from these batches, of which the empty ones are left out. */
static void accumulate(const tw_test_member *self, const tw_range *batches, size_t count)
{
    size_t taken = 0;
    for (size_t i = 0; i < count; i++)
        if (batches[i].count > 0)
            TW_ASSERT_OK(tw_trainer_announce(self->trainer, take(self, batches[i])));
    for (size_t i = 0; i < count; i++) {
        if (batches[i].count == 0)
            continue;
        TW_ASSERT_OK(tw_trainer_step(self->trainer, take(self, batches[i]), NULL));
        taken++;
    }
    if (taken == 0)
        TW_ASSERT_OK(tw_trainer_update(self->trainer));
}

/* Runs the body alone and then on several ranks, each of which must end with the same weights. */
static void assert_equals_one_rank(int size, tw_test_rank_body *body)
{
    static double expected[WEIGHT_COUNT];
    tw_test_run_ranks(1, body, NULL);
    memcpy(expected, scene.found[0], sizeof expected);
    tw_test_run_ranks(size, body, NULL);
    for (int i = 0; i < WEIGHT_COUNT; i++)
        if (!(fabs(scene.found[0][i] - expected[i]) < 1e-13))
            ck_abort_msg("weight %d is %.17g, expected %.17g", i, scene.found[0][i], expected[i]);
    for (int rank = 1; rank < size; rank++)
        ck_assert_mem_eq(scene.found[rank], scene.found[0], sizeof expected);
}

static const char *const zero_stages[] = {"0", "1"};

/* ---- Results ---- */

/* A batch of one does not reach the bias, so the third update's ranks reach different weights. */
static void step_unevenly(tw_test_rank *rank)
{
    static const tw_range updates[][3] = {
        {{0, 3}, {3, 2}, {5, 3}},
        {{0, 0}, {0, 4}, {0, 0}},
        {{0, 1}, {1, 5}, {0, 0}},
        {{0, 1}, {1, 1}, {2, 1}},
    };
    tw_test_member self = join(rank);
    for (size_t i = 0; i < TW_COUNT_OF(updates); i++) {
        const tw_range *batches = updates[i];
        if (rank->size == 1)
            accumulate(&self, batches, 3);
        else
            TW_ASSERT_OK(tw_trainer_step(self.trainer, take(&self, batches[rank->rank]), NULL));
        const tw_progress *update = tw_trainer_last_update(self.trainer);
        ck_assert_int_eq(update->step, (int64_t)i + 1);
        ck_assert_int_eq(update->examples, batches[0].count + batches[1].count + batches[2].count);
    }
    leave(&self);
}

START_TEST(batches_may_differ_in_size_and_in_the_weights_that_they_reach)
{
    tw_test_add_setting(&scene.settings, "zero-stage", zero_stages[_i]);
    tw_test_add_setting(&scene.settings, "max-grad-norm", "0.5");
    assert_equals_one_rank(3, step_unevenly);
}
END_TEST

static void accumulate_unevenly(tw_test_rank *rank)
{
    static const tw_range batches[] = {{0, 2}, {2, 3}, {5, 3}, {0, 0}, {0, 0}, {0, 0}};
    tw_test_member self = join(rank);
    size_t count = TW_COUNT_OF(batches) / (size_t)rank->size;
    for (int update = 0; update < 2; update++)
        accumulate(&self, &batches[(size_t)rank->rank * count], count);
    leave(&self);
}

START_TEST(ranks_may_announce_different_numbers_of_micro_batches)
{
    tw_test_add_setting(&scene.settings, "zero-stage", zero_stages[_i]);
    assert_equals_one_rank(3, accumulate_unevenly);
}
END_TEST

static void take_split_calls(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    int64_t count = EXAMPLE_COUNT / rank->size;
    const tw_batch *batch = take(&self, (tw_range){rank->rank * count, count});
    TW_ASSERT_OK(tw_trainer_forward(self.trainer, batch, NULL, NULL, NULL));
    TW_ASSERT_OK(tw_trainer_backward(self.trainer, NULL, NULL));
    TW_ASSERT_OK(tw_trainer_update(self.trainer));
    leave(&self);
}

START_TEST(unannounced_batches_count_equally)
{
    assert_equals_one_rank(4, take_split_calls);
}
END_TEST

static void step_past_bad_batches(tw_test_rank *rank)
{
    static const int64_t bad_labels[] = {0, WIDTH};
    tw_test_member self = join(rank);
    int64_t count = 4 / rank->size;
    tw_range own = {rank->rank * count, count};
    if (rank->size > 1) {
        take(&self, own);
        if (rank->rank == 1)
            TW_ASSERT_OK(tw_batch_set(self.batch, "label", TW_I64, 1, &count, bad_labels));
        TW_ASSERT_FAILS(tw_trainer_step(self.trainer, self.batch, NULL), TW_INVALID_DATA,
                        "70 is out of range");

        take(&self, own);
        if (rank->rank == 0)
            TW_ASSERT_OK(tw_batch_set(self.batch, "x", TW_I64, 1, &count, bad_labels));
        TW_ASSERT_FAILS(tw_trainer_step(self.trainer, self.batch, NULL), TW_INVALID_DATA,
                        "the input 'x' is i64");
        TW_ASSERT_FAILS(tw_trainer_step(self.trainer, take(&self, (tw_range){0}), NULL),
                        TW_INVALID_ARGUMENT, "no rank has examples");
    }
    TW_ASSERT_OK(tw_trainer_step(self.trainer, take(&self, own), NULL));
    leave(&self);
}

START_TEST(a_bad_batch_fails_on_every_rank_and_changes_nothing)
{
    tw_test_add_setting(&scene.settings, "zero-stage", zero_stages[_i]);
    assert_equals_one_rank(2, step_past_bad_batches);
}
END_TEST

static void make_different_calls(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    const tw_batch *batch = take(&self, (tw_range){0, 2});
    tw_status status = rank->rank == 0 ? tw_trainer_step(self.trainer, batch, NULL)
                                       : tw_trainer_save_model(self.trainer, "never.onnx");
    TW_ASSERT_FAILS(status, TW_INVALID_ARGUMENT,
                    "rank 0 is starting an update, but rank 1 is saving the model");

    if (rank->rank == 0)
        TW_ASSERT_OK(tw_trainer_announce(self.trainer, batch));
    TW_ASSERT_FAILS(tw_trainer_forward(self.trainer, batch, NULL, NULL, NULL), TW_INVALID_ARGUMENT,
                    "rank 0 has announced its examples, but rank 1 has not");
    leave(&self);
}

START_TEST(ranks_that_make_different_calls_are_told)
{
    tw_test_run_ranks(2, make_different_calls, NULL);
}
END_TEST

static void choose_differently(tw_test_rank *rank)
{
    tw_test_member pair[] = {join(rank), join(rank)};
    const tw_batch *batch = take(&pair[0], (tw_range){0, 2});
    TW_ASSERT_FAILS(tw_trainer_step(pair[rank->rank].trainer, batch, NULL), TW_INVALID_ARGUMENT,
                    "rank 0 uses trainer 1 of the world, but rank 1 trainer 2");
    leave(&pair[1]);

    tw_trainer *trainer = pair[0].trainer;
    const char *message = "the learning rate is 0.25 on rank 0, but 1.25 on rank 1";
    TW_ASSERT_OK(tw_trainer_forward(trainer, batch, NULL, NULL, NULL));
    TW_ASSERT_OK(tw_trainer_backward(trainer, NULL, NULL));
    TW_ASSERT_OK(tw_trainer_set_learning_rate(trainer, 0.25 + rank->rank));
    TW_ASSERT_FAILS(tw_trainer_update(trainer), TW_INVALID_ARGUMENT, message);
    TW_ASSERT_FAILS(tw_trainer_step(trainer, batch, NULL), TW_INVALID_ARGUMENT, message);
    TW_ASSERT_OK(tw_trainer_set_learning_rate(trainer, 0.25));
    TW_ASSERT_OK(tw_trainer_step(trainer, batch, NULL));
    leave(&pair[0]);
}

START_TEST(ranks_that_use_different_trainers_or_learning_rates_are_told)
{
    tw_test_run_ranks(2, choose_differently, NULL);
    ck_assert_mem_eq(scene.found[0], scene.found[1], sizeof scene.found[0]);
}
END_TEST

static void step_without_the_other(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    const tw_batch *batch = take(&self, (tw_range){0, 2});
    TW_ASSERT_OK(tw_trainer_step(self.trainer, batch, NULL));
    if (rank->rank == 0) {
        TW_ASSERT_FAILS(tw_trainer_step(self.trainer, batch, NULL), TW_COMMUNICATION_ERROR,
                        "step 2: starting an update: all-gather");
        TW_ASSERT_FAILS(tw_trainer_update(self.trainer), TW_COMMUNICATION_ERROR, "lost touch");
    }
    leave(&self);
}

START_TEST(a_rank_that_leaves_breaks_the_world_and_spares_the_weights)
{
    tw_test_launch_ranks((tw_test_launch){.size = 2, .timeout_seconds = 2}, step_without_the_other);
    ck_assert_mem_eq(scene.found[0], scene.found[1], sizeof scene.found[0]);
}
END_TEST

static tw_status train_save_and_load(const tw_test_member *self)
{
    TW_TRY(tw_trainer_step(self->trainer, take(self, (tw_range){0, 2}), NULL));
    TW_TRY(tw_trainer_step(self->trainer, take(self, (tw_range){0, self->rank->rank}), NULL));
    TW_TRY(tw_trainer_save_checkpoint(self->trainer, scene.checkpoint));
    return tw_trainer_load_checkpoint(self->trainer, scene.checkpoint);
}

START_TEST(running_out_of_memory_on_one_rank_fails_both_and_leaks_nothing)
{
    tw_test_add_setting(&scene.settings, "zero-stage", "1");
    scene.checkpoint = tw_test_path("checkpoint");
    tw_test_starvation starvation = {
        .size = 2,
        .starved_rank = _i,
        .model = scene.model,
        .set_options = set_options,
        .work = train_save_and_load,
        .checkpoint = scene.checkpoint,
    };
    tw_test_starve_one_rank((tw_test_sweep){.sampled = true}, starvation);
}
END_TEST

/* ---- What a step costs ---- */

static const tw_plan *take_steady_step(const tw_test_member *self, tw_test_tally *out_tally)
{
    const tw_batch *batch = take(self, (tw_range){0, 2});
    TW_ASSERT_OK(tw_trainer_step(self->trainer, batch, NULL));
    tw_test_take_tally();
    size_t allocations = tw_test_rank_allocation_count(self->rank);
    TW_ASSERT_OK(tw_trainer_step(self->trainer, batch, NULL));
    ck_assert_uint_eq(tw_test_rank_allocation_count(self->rank), allocations);
    *out_tally = tw_test_take_tally();
    return self->trainer->steps.steps[0]->plan;
}

static size_t count_products_after_first_call(const tw_plan *plan)
{
    size_t count = 0;
    bool has_started = false;
    for (size_t i = 0; i < plan->launches.count; i++) {
        has_started |= plan->launches.items[i].call != NULL;
        count += has_started && strstr(plan->launches.items[i].op, "matmul");
    }
    return count;
}

static void watch_buckets(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    tw_test_tally tally;
    const tw_plan *plan = take_steady_step(&self, &tally);
    /* One for each weight, and one for the norm and the gate. */
    ck_assert_uint_eq(tally.calls[TW_ALL_REDUCE], 4);
    ck_assert_uint_eq(tally.bytes[TW_ALL_REDUCE], (WEIGHT_COUNT + 2) * sizeof(double));
    ck_assert_uint_eq(tally.most_under_way, 3);
    ck_assert_int_eq(count_products_after_first_call(plan) > 0, self.trainer->settings->overlap);
    leave(&self);
}

START_TEST(buckets_start_during_the_backward_pass_and_a_steady_step_allocates_nothing)
{
    tw_test_add_setting(&scene.settings, "bucket-size", "1KiB");
    tw_test_add_setting(&scene.settings, "overlap", _i ? "true" : "false");
    tw_test_run_ranks(2, watch_buckets, NULL);
}
END_TEST

static void watch_accumulation(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    tw_test_take_tally();
    accumulate(&self, (tw_range[]){{0, 2}, {2, 2}, {4, 2}}, 3);
    ck_assert_uint_eq(tw_test_take_tally().calls[TW_ALL_REDUCE], 2);
    leave(&self);
}

START_TEST(accumulated_gradients_are_summed_once)
{
    tw_test_run_ranks(2, watch_accumulation, NULL);
}
END_TEST

static void watch_split_state(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    tw_test_tally tally;
    take_steady_step(&self, &tally);
    ck_assert_uint_eq(tally.calls[TW_REDUCE_SCATTER], 1);
    ck_assert_uint_eq(tally.calls[TW_ALL_REDUCE], 1);

    const tw_weights *weights = &self.trainer->state.weights;
    int64_t held = 0;
    for (size_t i = 0; i < weights->count; i++)
        if (weights->items[i].states[0].memory)
            held += tw_shape_count(weights->items[i].states[0].shape);
    ck_assert_double_eq_tol((double)held / WEIGHT_COUNT, 0.25, 0.02);
    leave(&self);
}

START_TEST(each_of_four_ranks_holds_a_quarter_of_a_split_state)
{
    tw_test_add_setting(&scene.settings, "zero-stage", "1");
    tw_test_run_ranks(4, watch_split_state, NULL);
}
END_TEST

static void count_threads(tw_test_rank *rank)
{
    cpu_set_t processors;
    ck_assert_int_eq(sched_getaffinity(0, sizeof processors, &processors), 0);
    int share = CPU_COUNT(&processors) / rank->size;
    tw_test_member self = join(rank);
    ck_assert_int_eq(self.trainer->devices.targets.items[0]->config.threads, share > 1 ? share : 1);
    leave(&self);
}

START_TEST(ranks_divide_their_hosts_processors)
{
    unsetenv("OMP_NUM_THREADS");
    tw_test_run_ranks(_i, count_threads, NULL);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("joint steps");
    TCase *results = tw_test_case(suite, "results");
    tcase_add_checked_fixture(results, set_scene, NULL);
    tcase_add_loop_test(results, batches_may_differ_in_size_and_in_the_weights_that_they_reach, 0,
                        2);
    tcase_add_loop_test(results, ranks_may_announce_different_numbers_of_micro_batches, 0, 2);
    tcase_add_test(results, unannounced_batches_count_equally);
    tcase_add_loop_test(results, a_bad_batch_fails_on_every_rank_and_changes_nothing, 0, 2);
    tcase_add_test(results, ranks_that_make_different_calls_are_told);
    tcase_add_test(results, ranks_that_use_different_trainers_or_learning_rates_are_told);
    tcase_add_test(results, a_rank_that_leaves_breaks_the_world_and_spares_the_weights);
    tcase_add_loop_test(results, running_out_of_memory_on_one_rank_fails_both_and_leaks_nothing, 0,
                        2);

    TCase *costs = tw_test_case(suite, "costs");
    tcase_add_checked_fixture(costs, set_scene, NULL);
    tcase_add_loop_test(
        costs, buckets_start_during_the_backward_pass_and_a_steady_step_allocates_nothing, 0, 2);
    tcase_add_test(costs, accumulated_gradients_are_summed_once);
    tcase_add_test(costs, each_of_four_ranks_holds_a_quarter_of_a_split_state);
    tcase_add_loop_test(costs, ranks_divide_their_hosts_processors, 2, 4);
    return suite;
}
