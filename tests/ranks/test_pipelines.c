/* Pipelines on ranks that are threads, against one trainer with the whole model. */
#include <math.h>

#include "core/step/stages.h"
#include "core/train/trainer.h"
#include "tests/ranks/members.h"
#include "tests/ranks/pipeline_models.h"

enum {
    MOST_EXAMPLES = 2048,
    MOST_FINDINGS = 256,
    MOST_NODES = 32,
    IGNORED = -100,
};

typedef struct findings {
    double items[MOST_FINDINGS];
    size_t count;
} findings;

/* What the ranks share. They only read it, but for their own findings. */
static struct {
    ProtobufCBinaryData model;
    tw_test_settings settings, pipeline_settings;
    bool is_time_major;
    double x[MOST_EXAMPLES * WIDTH];
    int64_t labels[MOST_EXAMPLES];
    findings found[TW_TEST_MOST_RANKS];
} scene;

static void set_model(pipeline_variant kind)
{
    scene.model = build_pipeline_model(kind);
    scene.is_time_major = kind == TIME_MAJOR;
}

static void set_scene(void)
{
    memset(&scene, 0, sizeof scene);
    tw_test_random random = {2};
    for (size_t i = 0; i < TW_COUNT_OF(scene.x); i++)
        scene.x[i] = tw_test_real(&random, -1, 1);
    for (size_t i = 0; i < MOST_EXAMPLES; i++)
        scene.labels[i] = i % 5 < 2 ? IGNORED : tw_test_integer(&random, 0, WIDTH - 1);
    set_model(PLAIN);
}

static void set_pipeline(const char *stages, const char *micro_batches, const char *cuts)
{
    scene.pipeline_settings = (tw_test_settings){0};
    tw_test_add_setting(&scene.pipeline_settings, "pipeline-parallel-size", stages);
    tw_test_add_setting(&scene.pipeline_settings, "pipeline-micro-batches", micro_batches);
    if (cuts)
        tw_test_add_setting(&scene.pipeline_settings, "pipeline-cut", cuts);
}

/* ---- One rank's trainer ---- */

static tw_test_member join(tw_test_rank *rank)
{
    static const tw_test_settings common = {{"loss", "cross-entropy", "device", "reference",
                                             "optimizer", "sgd", "learning-rate", "0.5"}};
    tw_test_apply_settings(&common, rank->options);
    tw_test_apply_settings(&scene.settings, rank->options);
    if (rank->size > 1)
        tw_test_apply_settings(&scene.pipeline_settings, rank->options);
    scene.found[rank->rank].count = 0;
    return tw_test_join(rank, scene.model);
}

static void note(const tw_test_member *self, double number)
{
    findings *found = &scene.found[self->rank->rank];
    ck_assert_uint_lt(found->count, MOST_FINDINGS);
    found->items[found->count++] = number;
}

static const tw_batch *take(const tw_test_member *self, int64_t first, int64_t count)
{
    tw_shape shape = scene.is_time_major ? TW_SHAPE(WIDTH, count) : TW_SHAPE(count, WIDTH);
    return tw_test_take(self, shape, &scene.x[first * WIDTH], count, &scene.labels[first]);
}

static void note_step(const tw_test_member *self, int64_t first, int64_t count)
{
    double loss;
    TW_ASSERT_OK(tw_trainer_step(self->trainer, take(self, first, count), &loss));
    note(self, loss);
}

/* They depend on every weight and statistic. */
static void note_outputs(const tw_test_member *self)
{
    const tw_batch *outputs;
    TW_ASSERT_OK(tw_trainer_run(self->trainer, take(self, 0, 5), &outputs));
    const tw_tensor *shown = tw_batch_find(outputs, "shown");
    for (int64_t i = 0; i < tw_shape_count(shown->shape); i++)
        note(self, ((const double *)shown->data)[i]);
}

static void assert_finds_as_one_rank(int size, tw_test_rank_body *body)
{
    tw_test_run_ranks(1, body, NULL);
    findings expected = scene.found[0];
    tw_test_run_ranks(size, body, NULL);
    ck_assert_uint_gt(expected.count, 0);
    for (int rank = 0; rank < size; rank++) {
        const findings *found = &scene.found[rank];
        ck_assert_uint_eq(found->count, expected.count);
        for (size_t i = 0; i < expected.count; i++)
            if (!(fabs(found->items[i] - expected.items[i]) < 1e-12))
                ck_abort_msg("number %zu of rank %d is %.17g, expected %.17g", i, rank,
                             found->items[i], expected.items[i]);
    }
}

/* ---- Results ---- */

/* The batches divide evenly or not, or have fewer examples than there are to be micro-batches. */
static void train(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    note_step(&self, 0, 12);
    note_step(&self, 12, 7);
    note_step(&self, 21, 2);
    note_step(&self, 23, 1);
    note_outputs(&self);
    tw_test_leave(&self);
}

static const struct {
    int size;
    const char *stages, *micro_batches, *cuts;
    const char *option, *value;
} arrangements[] = {
    {2, "2", "1", .cuts = NULL},
    {2, "2", "3", .cuts = "h1"},
    {3, "3", "4", .option = "recompute", "true"},
    {4, "4", "6", .option = "max-grad-norm", "0.1"},
    {4, "4", "3", "onnx::t-0,t1,/skip/sum", "gradient-accumulation-steps", "2"},
    {3, "3", "3", "onnx::t-0-h1,t1:onnx::t-0-/skip/sum", "freeze", "second"},
    {2, "2", "3", "onnx::t-0-h1//skip/sum", "freeze", "tied"},
    {2, "2", "2", .cuts = "y"},
    {2, "2", "2", .cuts = "rows"},
};

START_TEST(every_stage_finds_what_one_process_does)
{
    set_pipeline(arrangements[_i].stages, arrangements[_i].micro_batches, arrangements[_i].cuts);
    if (arrangements[_i].option)
        tw_test_add_setting(&scene.settings, arrangements[_i].option, arrangements[_i].value);
    assert_finds_as_one_rank(arrangements[_i].size, train);
}
END_TEST

START_TEST(inputs_and_outputs_are_sliced_along_their_own_axes)
{
    set_model(TIME_MAJOR);
    set_pipeline("2", "3", NULL);
    tw_test_add_setting(&scene.pipeline_settings, "pipeline-axis", "x=1");
    tw_test_add_setting(&scene.pipeline_settings, "pipeline-axis", _i ? "shown=none" : "shown=1");
    assert_finds_as_one_rank(2, train);
}
END_TEST

static void train_on_equal_shapes(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    note_step(&self, 0, 6);
    note_step(&self, 6, 6);
    note_outputs(&self);
    tw_test_leave(&self);
}

START_TEST(each_micro_batch_may_decide_its_own_shapes)
{
    set_model(COUNTING);
    set_pipeline("3", "3", "h1,t1");
    assert_finds_as_one_rank(3, train_on_equal_shapes);
}
END_TEST

START_TEST(one_micro_batch_draws_the_masks_of_one_process)
{
    set_model(DROPOUT);
    set_pipeline("3", "1", NULL);
    assert_finds_as_one_rank(3, train);
}
END_TEST

static void step_once(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    note_step(&self, 0, 2 * rank->size);
    tw_test_leave(&self);
}

START_TEST(each_micro_batch_draws_masks_of_its_own)
{
    set_model(DROPOUT);
    memcpy(&scene.x[2 * WIDTH], scene.x, sizeof(double[2 * WIDTH]));
    memset(scene.labels, 0, sizeof scene.labels);
    tw_test_run_ranks(1, step_once, NULL);
    double first_half = scene.found[0].items[0];
    set_pipeline("2", "2", NULL);
    tw_test_run_ranks(2, step_once, NULL);
    ck_assert_double_gt(fabs(scene.found[0].items[0] - first_half), 1e-3);
}
END_TEST

/* One process takes each micro-batch as a batch of its own. */
static void accumulate(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    int64_t size = rank->size == 1 ? 4 : scene.settings.words[0] ? 8 : 16;
    for (int update = 0; update < 2; update++) {
        for (int64_t first = 0; size < 16 && first < 16; first += size)
            TW_ASSERT_OK(tw_trainer_announce(self.trainer, take(&self, first, size)));
        for (int64_t first = 0; first < 16; first += size)
            TW_ASSERT_OK(tw_trainer_step(self.trainer, take(&self, first, size), NULL));
        note(&self, tw_trainer_last_update(self.trainer)->loss);
    }
    note_outputs(&self);
    tw_test_leave(&self);
}

START_TEST(running_statistics_take_the_micro_batches_in_order)
{
    set_model(BATCH_NORM);
    set_pipeline("3", _i ? "2" : "4", "onnx::t-0,h2");
    if (_i)
        tw_test_add_setting(&scene.settings, "gradient-accumulation-steps", "2");
    assert_finds_as_one_rank(3, accumulate);
}
END_TEST

/* The second pipeline has no examples for the second update. */
static void train_replicas(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    for (int update = 0; update < 3; update++) {
        int64_t split = rank->size == 1 || update == 1 ? 9 : 5;
        bool is_second = rank->rank % 2 == 1;
        const tw_batch *batch = take(&self, is_second ? split : 0, is_second ? 9 - split : split);
        TW_ASSERT_OK(tw_trainer_step(self.trainer, batch, NULL));
        note(&self, tw_trainer_last_update(self.trainer)->loss);
    }
    ck_assert_int_eq(self.trainer->state.team.stage, rank->rank / 2);
    note_outputs(&self);
    tw_test_leave(&self);
}

START_TEST(a_replica_may_be_idle)
{
    set_pipeline("2", "2", NULL);
    tw_test_add_setting(&scene.pipeline_settings, "zero-stage", _i ? "1" : "0");
    assert_finds_as_one_rank(4, train_replicas);
}
END_TEST

/* ---- Failures ---- */

static void meet_bad_data(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    TW_ASSERT_FAILS(tw_trainer_step(self.trainer, take(&self, 100, 6), NULL), TW_INVALID_DATA,
                    "77 is out of range");
    TW_ASSERT_FAILS(tw_trainer_step(self.trainer, take(&self, 200, 6), NULL), TW_INVALID_DATA,
                    "Gather 'looked_up'");
    const tw_batch *outputs;
    TW_ASSERT_FAILS(tw_trainer_run(self.trainer, take(&self, 200, 6), &outputs), TW_INVALID_DATA,
                    "Gather 'looked_up'");
    note_step(&self, 0, 6);
    note_step(&self, 6, 6);
    note_outputs(&self);
    tw_test_leave(&self);
}

START_TEST(bad_data_fails_every_stage_and_changes_nothing)
{
    set_model(CHECKED);
    scene.labels[103] = 77;
    scene.x[203 * WIDTH] = 1000;
    set_pipeline("3", "3", "onnx::t-0,h2");
    tw_test_add_setting(&scene.settings, "gradient-accumulation-steps", _i ? "2" : "1");
    assert_finds_as_one_rank(3, meet_bad_data);
}
END_TEST

static const struct {
    int size;
    const char *stages, *cuts, *axis;
    tw_code code;
    const char *message;
} mistakes[] = {
    {2, "2", "/skip/sun", NULL, TW_INVALID_ARGUMENT, "'/skip/sun'; the nearest is '/skip/sum'"},
    {3, "3", "h2,h1", NULL, TW_INVALID_ARGUMENT, "the cuts are out of order: 'h2' of cut 1"},
    {2, "2", "h1:h2", NULL, TW_INVALID_ARGUMENT, "'h2' of cut 1 is computed from another tensor"},
    {3, "3", "h1,h1", NULL, TW_INVALID_ARGUMENT, "cut 2, at 'h1', ends a stage that has no nodes"},
    {3, "3", "h1", NULL, TW_INVALID_ARGUMENT, "found 1 cut, expected 2 for 3 stages"},
    {2, "2", "shown", NULL, TW_INVALID_ARGUMENT, "no node reads 'shown'"},
    {2, "2", "h1-h2", NULL, TW_INVALID_ARGUMENT, "the node 'h2' does not read 'h1'"},
    {5, "5", NULL, NULL, TW_INVALID_ARGUMENT, "gives at most 4 stages"},
    {2, "2", NULL, "lable=0", TW_INVALID_ARGUMENT, "the nearest is 'label'"},
    {2, "2", NULL, "x=2", TW_INVALID_ARGUMENT, "'x' has the shape [?, 6]"},
    {2, "2", NULL, "label=1", TW_INVALID_DATA, "cannot be sliced along axis 1"},
    {2, "2", NULL, "label=none", TW_INVALID_DATA, "micro-batch 1 of 2, as pipeline-axis slices"},
};

static void make_mistake(tw_test_rank *rank)
{
    int index = *(const int *)rank->data;
    tw_test_member self = join(rank);
    TW_ASSERT_FAILS(tw_trainer_step(self.trainer, take(&self, 0, 4), NULL), mistakes[index].code,
                    mistakes[index].message);
    tw_test_leave(&self);
}

START_TEST(a_mistake_is_an_error_on_every_rank)
{
    set_pipeline(mistakes[_i].stages, "2", mistakes[_i].cuts);
    if (mistakes[_i].axis)
        tw_test_add_setting(&scene.pipeline_settings, "pipeline-axis", mistakes[_i].axis);
    tw_test_run_ranks(mistakes[_i].size, make_mistake, &_i);
}
END_TEST

static void call_forward(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    TW_ASSERT_FAILS(tw_trainer_forward(self.trainer, take(&self, 0, 4), NULL, NULL, NULL),
                    TW_UNSUPPORTED, "cannot be called apart");
    tw_test_leave(&self);
}

START_TEST(the_split_calls_are_refused)
{
    set_pipeline("2", "2", NULL);
    tw_test_run_ranks(2, call_forward, NULL);
}
END_TEST

static tw_status choose_and_build_stage(tw_context *context, void *data)
{
    tw_trainer *trainer = data;
    tw_arena names = {.context = context};
    tw_step_request surveying = trainer->request;
    surveying.kind = TW_STEP_SURVEY;
    tw_step_graph survey, step = {0};
    int32_t node_stages[MOST_NODES] = {0};
    tw_status status = tw_step_build(&trainer->state, &surveying, &names, &survey);
    if (!status)
        status = tw_choose_stages(&trainer->state, survey.graph, node_stages);
    if (!status)
        status = tw_step_build(&trainer->state, &trainer->request, &names, &step);
    tw_graph_destroy(step.graph);
    tw_graph_destroy(survey.graph);
    tw_arena_release(&names);
    return status;
}

static void starve_last_stage(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    note_step(&self, 0, 3);
    ck_assert_uint_le(self.trainer->model->proto->graph->n_node, MOST_NODES);
    TW_ASSERT_OK(tw_trainer_request(self.trainer, TW_STEP_TRAIN, take(&self, 0, 3)));
    if (rank->rank == 1)
        tw_test_sweep_allocations_with((tw_test_sweep){.sampled = true}, choose_and_build_stage,
                                       self.trainer);
    tw_test_leave(&self);
}

START_TEST(running_out_of_memory_while_building_leaks_nothing)
{
    set_pipeline("2", "2", "onnx::t-0-h1//skip/sum");
    tw_test_run_ranks(2, starve_last_stage, NULL);
}
END_TEST

/* ---- Costs ---- */

static const tw_plan *plan_of(const tw_test_member *self, tw_step_kind kind, int64_t examples)
{
    tw_planned_step *step;
    TW_ASSERT_OK(tw_trainer_request(self->trainer, kind, take(self, 0, examples)));
    TW_ASSERT_OK(tw_trainer_plan(self->trainer, &step));
    return step->plan;
}

/* A stage's forward passes have the turns of one parity, and its backward passes the others. */
static void check_order(tw_test_rank *rank)
{
    static const char *const expected[] = {
        "FFFFBFBFBBBB",
        "FFFBFBFBFBBB",
        "FFBFBFBFBFBB",
        "FBFBFBFBFBFB",
    };
    tw_test_member self = join(rank);
    const tw_plan *plan = plan_of(&self, TW_STEP_TRAIN, 12);
    tw_text order = {.arena = rank->arena};
    int32_t latest = 0;
    for (size_t i = 0; i < plan->launches.count; i++) {
        const tw_plan_launch *launch = &plan->launches.items[i];
        int32_t turn = launch->site.turns[TW_FORWARD];
        if (!launch->prepared || turn == 0 || turn == latest)
            continue;
        ck_assert_int_gt(turn, latest);
        tw_text_append(&order, "%s", (turn - rank->rank) % 2 == 1 ? "F" : "B");
        latest = turn;
    }
    ck_assert_str_eq(tw_text_get(&order), expected[rank->rank]);

    const tw_weight *weights = self.trainer->state.weights.items;
    ck_assert_int_eq(!weights[0].is_absent, rank->rank == 0 || rank->rank == 3);
    ck_assert_int_eq(!weights[1].is_absent, rank->rank == 1);
    ck_assert_int_eq(!weights[2].is_absent, rank->rank == 2);

    note_step(&self, 0, 12);
    note_step(&self, 0, 12);
    size_t allocations = tw_test_rank_allocation_count(rank);
    note_step(&self, 0, 12);
    ck_assert_uint_eq(tw_test_rank_allocation_count(rank), allocations);
    tw_test_leave(&self);
}

START_TEST(stages_go_one_forward_one_backward_and_hold_only_their_weights)
{
    set_pipeline("4", "6", NULL);
    tw_test_run_ranks(4, check_order, NULL);
}
END_TEST

static void measure_memory(tw_test_rank *rank)
{
    int64_t examples = *(const int64_t *)rank->data;
    tw_test_member self = join(rank);
    static const tw_step_kind kinds[] = {TW_STEP_TRAIN, TW_STEP_EVALUATE};
    for (size_t i = 0; i < TW_COUNT_OF(kinds); i++)
        note(&self, (double)plan_of(&self, kinds[i], examples)->memory->arena_bytes);
    tw_test_leave(&self);
}

START_TEST(planned_memory_does_not_grow_with_the_micro_batches)
{
    enum {
        STAGES = 3,
        EACH = 128,
    };
    set_pipeline("3", "8", NULL);
    tw_test_run_ranks(STAGES, measure_memory, &(int64_t){8 * EACH});
    findings fewer[STAGES];
    memcpy(fewer, scene.found, sizeof fewer);
    set_pipeline("3", "16", NULL);
    tw_test_run_ranks(STAGES, measure_memory, &(int64_t){16 * EACH});

    /* A micro-batch adds its examples, and a few scalars that are far less than one activation. */
    double activation = sizeof(double[EACH][WIDTH]);
    for (int rank = 0; rank < STAGES; rank++) {
        double examples = sizeof(int64_t[EACH]) + (rank == 0 ? activation : 0);
        for (size_t i = 0; i < fewer[rank].count; i++) {
            double growth = (scene.found[rank].items[i] - fewer[rank].items[i]) / 8;
            ck_assert_double_lt(growth, examples + activation / 4);
        }
    }
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("pipelines");
    TCase *results = tw_test_case(suite, "results");
    tcase_add_checked_fixture(results, set_scene, NULL);
    tcase_add_loop_test(results, every_stage_finds_what_one_process_does, 0,
                        TW_COUNT_OF(arrangements));
    tcase_add_loop_test(results, inputs_and_outputs_are_sliced_along_their_own_axes, 0, 2);
    tcase_add_test(results, each_micro_batch_may_decide_its_own_shapes);
    tcase_add_test(results, one_micro_batch_draws_the_masks_of_one_process);
    tcase_add_test(results, each_micro_batch_draws_masks_of_its_own);
    tcase_add_loop_test(results, running_statistics_take_the_micro_batches_in_order, 0, 2);
    tcase_add_loop_test(results, a_replica_may_be_idle, 0, 2);

    TCase *failures = tw_test_case(suite, "failures");
    tcase_add_checked_fixture(failures, set_scene, NULL);
    tcase_add_loop_test(failures, bad_data_fails_every_stage_and_changes_nothing, 0, 2);
    tcase_add_loop_test(failures, a_mistake_is_an_error_on_every_rank, 0, TW_COUNT_OF(mistakes));
    tcase_add_test(failures, the_split_calls_are_refused);
    tcase_add_test(failures, running_out_of_memory_while_building_leaks_nothing);

    TCase *costs = tw_test_case(suite, "costs");
    tcase_add_checked_fixture(costs, set_scene, NULL);
    tcase_add_test(costs, stages_go_one_forward_one_backward_and_hold_only_their_weights);
    tcase_add_test(costs, planned_memory_does_not_grow_with_the_micro_batches);
    return suite;
}
