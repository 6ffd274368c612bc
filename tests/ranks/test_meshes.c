/* Data, tensor and pipeline parallelism together, through the C API on ranks that are threads. */
#include <math.h>

#include "tests/ranks/mesh_scene.h"

/* This replica's equal part of all examples. */
static const tw_batch *take_share(const tw_test_member *self)
{
    int64_t count = EXAMPLE_COUNT / team_of(self)->data_size;
    return take(self, (tw_range){team_of(self)->data_rank * count, count});
}

static void note_update(const tw_test_member *self, size_t number)
{
    const tw_progress *update = tw_trainer_last_update(self->trainer);
    ck_assert_int_eq(update->event, TW_EVENT_UPDATE);
    ck_assert_int_eq(update->examples, EXAMPLE_COUNT);
    outcome *own = &scene.found[self->rank->rank];
    own->losses[number] = update->loss;
    for (size_t i = 0; i < TW_COUNT_OF(own->norms[number]); i++)
        own->norms[number][i] = *(const double *)tw_tensor_data(tw_batch_at(update->details, i));
}

static void step(const tw_test_member *self, size_t number)
{
    TW_ASSERT_OK(tw_trainer_step(self->trainer, take_share(self), NULL));
    note_update(self, number);
}

static void assert_close(const char *what, const double *found, const double *expected,
                         size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!(fabs(found[i] - expected[i]) < 1e-12))
            ck_abort_msg("%s %zu is %.17g, expected %.17g", what, i, found[i], expected[i]);
}

/* Runs the body alone and then on the mesh, whose every rank must come to the same. */
static void assert_equals_one_rank(mesh ranks, tw_test_rank_body *body)
{
    run_on(ALONE, body, NULL);
    outcome expected = scene.found[0];
    memset(scene.found, 0, sizeof scene.found);
    run_on(ranks, body, NULL);
    for (int rank = 0; rank < ranks.size; rank++) {
        const outcome *found = &scene.found[rank];
        assert_close("loss", found->losses, expected.losses, UPDATE_COUNT);
        for (int update = 0; update < UPDATE_COUNT; update++)
            assert_close("norm", found->norms[update], expected.norms[update], 1 + PARAMETER_COUNT);
        assert_close("weight", found->weights, expected.weights, WEIGHT_COUNT);
    }
}

/* ---- Results ---- */

static void train(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    for (size_t number = 0; number < UPDATE_COUNT; number++)
        step(&self, number);
    leave(&self);
}

/* Pitfall D4. Plain SGD hides no error in the scale of a gradient. */
START_TEST(only_the_data_ranks_divide_the_loss_and_the_gradients)
{
    tw_test_add_setting(&scene.settings, "optimizer", "sgd");
    assert_equals_one_rank(meshes[_i], train);
}
END_TEST

/* Pitfall D8. */
START_TEST(norms_count_each_element_once_whether_it_is_cut_or_replicated)
{
    use_lamb_with_clipping();
    tw_test_add_setting(&scene.settings, "zero-stage", _i % 2 ? "1" : "0");
    assert_equals_one_rank(meshes[_i / 2], train);
    ck_assert_double_gt(scene.found[0].norms[0][0], 0.1);
}
END_TEST

/* The last replica takes all examples. */
static void train_with_idle_replicas(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    bool is_idle = team_of(&self)->data_rank + 1 < team_of(&self)->data_size;
    for (size_t number = 0; number < UPDATE_COUNT; number++) {
        const tw_batch *batch = take(&self, (tw_range){0, is_idle ? 0 : EXAMPLE_COUNT});
        bool updates = is_idle && scene.idles_by_updating;
        TW_ASSERT_OK(updates ? tw_trainer_update(self.trainer)
                             : tw_trainer_step(self.trainer, batch, NULL));
        note_update(&self, number);
    }
    leave(&self);
}

START_TEST(a_replica_may_be_idle_from_the_first_step_on)
{
    use_lamb_with_clipping();
    scene.idles_by_updating = _i % 2;
    assert_equals_one_rank(meshes[_i], train_with_idle_replicas);
}
END_TEST

static void save_after_a_step(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    step(&self, 0);
    TW_ASSERT_OK(tw_trainer_save_checkpoint(self.trainer, scene.checkpoint));
    leave(&self);
}

static void set_and_get_a_weight(const tw_test_member *self, const char *name, double value)
{
    double given[WIDTH * HIDDEN], found[WIDTH * HIDDEN];
    for (size_t i = 0; i < TW_COUNT_OF(given); i++)
        given[i] = value * sin((double)i);
    TW_ASSERT_OK(tw_trainer_set(self->trainer, TW_WEIGHTS, name, given, sizeof given));
    TW_ASSERT_OK(tw_trainer_get(self->trainer, TW_WEIGHTS, name, found, sizeof found));
    ck_assert_mem_eq(found, given, sizeof given);
}

static void change_weights_between_steps(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    TW_ASSERT_OK(tw_trainer_load_checkpoint(self.trainer, scene.checkpoint));
    set_and_get_a_weight(&self, "down", 0.2);
    step(&self, 0);
    set_and_get_a_weight(&self, "up", 0.3);
    step(&self, 1);
    TW_ASSERT_OK(tw_trainer_load_checkpoint(self.trainer, scene.checkpoint));
    step(&self, 2);
    leave(&self);
}

START_TEST(state_may_be_loaded_and_set_before_and_after_the_model_is_dealt_out)
{
    tw_test_add_setting(&scene.settings, "zero-stage", "1");
    run_on(ONE_REPLICA, save_after_a_step, NULL);
    assert_equals_one_rank(meshes[_i], change_weights_between_steps);
}
END_TEST

/* ---- Failures ---- */

static const tw_batch *take_spoilt_share(const tw_test_member *self)
{
    take_share(self);
    if (self->rank->rank == 1)
        TW_ASSERT_OK(tw_batch_set(self->batch, "x", TW_I64, 0, NULL, scene.labels));
    return self->batch;
}

static void fail_to_step(const tw_test_member *self)
{
    tw_trainer *trainer = self->trainer;
    TW_ASSERT_FAILS(tw_trainer_step(trainer, take_spoilt_share(self), NULL), TW_INVALID_DATA,
                    "the input 'x' is i64");
    bool is_last = self->rank->rank + 1 == self->rank->size;
    TW_ASSERT_FAILS(tw_trainer_step(trainer, take(self, (tw_range){0, is_last ? 2 : 4}), NULL),
                    TW_INVALID_DATA, "is training with x f64 [2, 12], label i64 [2]");
    TW_ASSERT_FAILS(tw_trainer_step(trainer, take(self, (tw_range){0, is_last ? 0 : 4}), NULL),
                    TW_INVALID_DATA, "must be given the same batches");

    static const int64_t bad_labels[] = {0, CLASSES};
    take(self, (tw_range){0, 2});
    if (team_of(self)->data_rank == 0)
        TW_ASSERT_OK(tw_batch_set(self->batch, "label", TW_I64, 1, (int64_t[]){2}, bad_labels));
    TW_ASSERT_FAILS(tw_trainer_step(trainer, self->batch, NULL), TW_INVALID_DATA,
                    "5 is out of range");
}

static void step_past_bad_batches(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    for (size_t number = 0; number < 2; number++) {
        if (rank->size > 1)
            fail_to_step(&self);
        step(&self, number);
    }
    leave(&self);
}

START_TEST(a_bad_or_different_batch_on_one_rank_fails_on_all_and_changes_nothing)
{
    assert_equals_one_rank(meshes[_i], step_past_bad_batches);
}
END_TEST

/* Only the replica of rank 0 makes these calls, so the others must not be needed. */
static void fail_within_a_replica(const tw_test_member *self)
{
    tw_trainer *trainer = self->trainer;
    bool is_first = self->rank->rank == 0;
    const tw_batch *outputs;
    TW_ASSERT_FAILS(tw_trainer_run(trainer, take(self, (tw_range){0, is_first ? 2 : 4}), &outputs),
                    TW_INVALID_DATA, "rank 0 is running the model with x f64 [2, 12]");
    take_share(self);
    TW_ASSERT_FAILS(is_first ? tw_trainer_update(trainer)
                             : tw_trainer_announce(trainer, self->batch),
                    TW_INVALID_DATA, "rank 0 is updating");
    if (is_first)
        TW_ASSERT_OK(tw_batch_set(self->batch, "x", TW_I64, 0, NULL, scene.labels));
    TW_ASSERT_FAILS(tw_trainer_announce(trainer, self->batch), TW_INVALID_DATA,
                    "the input 'x' is i64");
}

static void take_passes_apart(const tw_test_member *self, bool fails)
{
    tw_trainer *trainer = self->trainer;
    TW_ASSERT_OK(tw_trainer_forward(trainer, take_share(self), NULL, NULL, NULL));
    if (fails)
        TW_ASSERT_FAILS(tw_trainer_backward(trainer, self->rank->rank ? NULL : self->batch, NULL),
                        TW_INVALID_ARGUMENT, "was made for the loss");
    TW_ASSERT_OK(tw_trainer_backward(trainer, NULL, NULL));
    TW_ASSERT_OK(tw_trainer_update(trainer));
    note_update(self, 1);
}

static void step_past_a_replicas_failures(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    bool fails = rank->size > 1 && team_of(&self)->data_rank == 0;
    step(&self, 0);
    if (fails)
        fail_within_a_replica(&self);
    if (team_of(&self)->pipeline_group.size > 1)
        step(&self, 1);
    else
        take_passes_apart(&self, fails);
    leave(&self);
}

START_TEST(a_replica_fails_as_one_rank_does_and_goes_on)
{
    assert_equals_one_rank(meshes[_i], step_past_a_replicas_failures);
}
END_TEST

static void step_past_an_infinity(tw_test_rank *rank)
{
    static const double infinite[2][WIDTH] = {{INFINITY}};
    tw_test_member self = join(rank);
    take(&self, (tw_range){0, 2});
    if (rank->rank == 0)
        TW_ASSERT_OK(tw_batch_set(self.batch, "x", TW_F64, 2, (int64_t[]){2, WIDTH}, infinite));
    TW_ASSERT_OK(tw_trainer_step(self.trainer, self.batch, NULL));
    ck_assert_int_eq(tw_trainer_last_update(self.trainer)->event, TW_EVENT_SKIP);
    step(&self, 0);
    leave(&self);
}

START_TEST(an_infinity_on_one_rank_makes_all_skip)
{
    assert_equals_one_rank(meshes[_i], step_past_an_infinity);
}
END_TEST

static void be_refused(tw_test_rank *rank)
{
    set_options(rank->options);
    tw_model *model;
    tw_trainer *trainer;
    TW_ASSERT_OK(tw_model_load_memory(rank->context, scene.model.data, scene.model.len, &model));
    TW_ASSERT_FAILS(tw_trainer_create_in(rank->world, model, rank->options, &trainer),
                    TW_INVALID_ARGUMENT, rank->data);
    tw_model_destroy(model);
}

START_TEST(sizes_that_do_not_divide_the_ranks_fail_on_all)
{
    run_on((mesh){6, "2", "2"}, be_refused, "need a multiple of 4 ranks, but there are 6");
    run_on((mesh){1, "2", "1"}, be_refused, "need a multiple of 2 ranks, but there is 1");
}
END_TEST

START_TEST(options_without_an_effect_are_refused)
{
    static const char *const options[][2] = {
        {"shard", "up=RS[0]"},
        {"pipeline-cut", "hidden"},
        {"pipeline-micro-batches", "2"},
        {"pipeline-axis", "x=0"},
    };
    tw_test_add_setting(&scene.settings, options[_i][0], options[_i][1]);
    run_on(REPLICAS, be_refused, "has no effect with");
}
END_TEST

static tw_status take_first_step(const tw_test_member *self)
{
    return tw_trainer_step(self->trainer, take(self, (tw_range){0, 2}), NULL);
}

START_TEST(running_out_of_memory_on_one_rank_fails_all_and_leaks_nothing)
{
    tw_test_add_setting(&scene.settings, "zero-stage", "1");
    scene.mesh = ONE_REPLICA;
    tw_test_starvation starvation = {
        .size = ONE_REPLICA.size,
        .starved_rank = 3,
        .model = scene.model,
        .set_options = set_options,
        .work = take_first_step,
    };
    tw_test_starve_one_rank((tw_test_sweep){.sparse = true}, starvation);
}
END_TEST

Suite *tw_test_suite(void)
{
    const int count = TW_COUNT_OF(meshes);
    Suite *suite = suite_create("meshes");
    TCase *results = tw_test_case(suite, "results");
    tcase_add_checked_fixture(results, set_scene, NULL);
    tcase_add_loop_test(results, only_the_data_ranks_divide_the_loss_and_the_gradients, 0, count);
    tcase_add_loop_test(results, norms_count_each_element_once_whether_it_is_cut_or_replicated, 0,
                        2 * count);
    tcase_add_loop_test(results, a_replica_may_be_idle_from_the_first_step_on, 0, count - 1);
    tcase_add_loop_test(
        results, state_may_be_loaded_and_set_before_and_after_the_model_is_dealt_out, 0, count);

    TCase *failures = tw_test_case(suite, "failures");
    tcase_add_checked_fixture(failures, set_scene, NULL);
    tcase_add_loop_test(
        failures, a_bad_or_different_batch_on_one_rank_fails_on_all_and_changes_nothing, 0, count);
    tcase_add_loop_test(failures, a_replica_fails_as_one_rank_does_and_goes_on, 0, count);
    tcase_add_loop_test(failures, an_infinity_on_one_rank_makes_all_skip, 0, count);
    tcase_add_test(failures, sizes_that_do_not_divide_the_ranks_fail_on_all);
    tcase_add_loop_test(failures, options_without_an_effect_are_refused, 0, 4);
    tcase_add_test(failures, running_out_of_memory_on_one_rank_fails_all_and_leaks_nothing);
    return suite;
}
