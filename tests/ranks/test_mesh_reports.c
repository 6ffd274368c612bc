/* What inspect says of a mesh, against what its ranks hold, take and send. */
#include <jansson.h>

#include "core/train/memory.h"
#include "ops/collectives/collectives.h"
#include "tests/ranks/mesh_scene.h"

enum {
    HOST_RECORD_BYTES = 1024
};

static json_t *inspect(tw_context *context, mesh ranks)
{
    scene.mesh = ranks;
    tw_options *options;
    tw_model *model;
    tw_report *report;
    char size[sizeof "65536"];
    snprintf(size, sizeof size, "%d", ranks.size);
    TW_ASSERT_OK(tw_options_create(context, &options));
    set_options(options);
    TW_ASSERT_OK(tw_options_set(options, "world-size", size));
    TW_ASSERT_OK(tw_model_load_memory(context, scene.model.data, scene.model.len, &model));
    TW_ASSERT_OK(tw_report_model(model, options, &report));
    json_t *root = json_loads(tw_report_json(report), 0, NULL);
    tw_report_destroy(report);
    tw_model_destroy(model);
    tw_options_destroy(options);
    return root;
}

static json_int_t integer(const json_t *object, const char *key)
{
    ck_assert_msg(json_is_integer(json_object_get(object, key)), "no integer %s", key);
    return json_integer_value(json_object_get(object, key));
}

static const json_t *find_by(const json_t *list, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(json_string_value(json_object_get(json_array_get(list, i), key)), text) == 0)
            return json_array_get(list, i);
    return NULL;
}

static void compare_parameters(const tw_test_member *self, const json_t *part)
{
    const tw_weights *weights = &self->trainer->state.weights;
    int64_t count = 0;
    for (size_t i = 0; i < weights->count; i++) {
        const tw_variable *variable = &weights->items[i].variable;
        const char *name = weights->items[i].initializer->tensor.name;
        const json_t *listed = find_by(json_object_get(part, "parameters"), "name", name);
        ck_assert_int_eq(listed != NULL, variable->memory != NULL);
        for (int axis = 0; listed && axis < variable->shape.rank; axis++) {
            const json_t *size = json_array_get(json_object_get(listed, "shape"), (size_t)axis);
            ck_assert_int_eq(json_integer_value(size), variable->shape.dims[axis]);
        }
        count += listed ? tw_shape_count(variable->shape) : 0;
    }
    ck_assert_int_eq(integer(part, "parameter_count"), count);
}

static void compare_memory(const tw_test_member *self, const json_t *part)
{
    const json_t *planned = json_array_get(json_object_get(part, "memory"), 0);
    tw_memory_need taken = tw_memory_need_on(self->trainer, 0);
    ck_assert_int_eq(integer(planned, "variable_bytes"), taken.variables);
    ck_assert_int_eq(integer(planned, "constant_bytes"), taken.constants);
    ck_assert_int_eq(integer(planned, "arena_bytes"), taken.arenas);
}

/* The hosts' own messages are all-gathers of one record each. */
static void compare_traffic(const tw_test_tally *tally, const json_t *part)
{
    for (tw_collective_kind kind = TW_ALL_REDUCE; kind <= TW_SEND_RECEIVE; kind++) {
        const json_t *planned =
            find_by(json_object_get(part, "collectives"), "kind", tw_collective_name(kind));
        json_int_t calls = planned ? integer(planned, "calls") : 0;
        json_int_t bytes = planned ? integer(planned, "bytes") : 0;
        json_int_t messages = kind == TW_ALL_GATHER ? (json_int_t)tally->calls[kind] - calls : 0;
        ck_assert_int_eq(tally->calls[kind], calls + messages);
        ck_assert_int_eq(tally->bytes[kind], bytes + messages * HOST_RECORD_BYTES);
    }
}

static bool is_first_of_its_part(const json_t *ranks, int rank)
{
    json_int_t part = integer(json_array_get(ranks, (size_t)rank), "part");
    while (rank-- > 0)
        if (integer(json_array_get(ranks, (size_t)rank), "part") == part)
            return false;
    return true;
}

static void compare_with_report(tw_test_rank *rank)
{
    tw_test_member self = join(rank);
    const tw_settings *settings = self.trainer->settings;
    const tw_batch *batch = take(&self, (tw_range){0, settings->batch_size});
    int64_t turns = settings->gradient_accumulation_steps;
    for (int update = 0; update < 2; update++) {
        tw_test_take_tally();
        for (int64_t turn = 0; turns > 1 && turn < turns; turn++)
            TW_ASSERT_OK(tw_trainer_announce(self.trainer, batch));
        for (int64_t turn = 0; turn < turns; turn++)
            TW_ASSERT_OK(tw_trainer_step(self.trainer, batch, NULL));
    }
    tw_test_tally tally = tw_test_take_tally();

    const json_t *ranks = json_object_get(rank->data, "ranks");
    const json_t *place = json_array_get(ranks, (size_t)rank->rank);
    ck_assert_int_eq(integer(place, "data"), team_of(&self)->data_rank);
    ck_assert_int_eq(integer(place, "tensor"), team_of(&self)->tensor_rank);
    ck_assert_int_eq(integer(place, "stage"), team_of(&self)->stage);
    const json_t *part =
        json_array_get(json_object_get(rank->data, "parts"), (size_t)integer(place, "part"));
    compare_parameters(&self, part);
    compare_traffic(&tally, part);
    if (is_first_of_its_part(ranks, rank->rank))
        compare_memory(&self, part);
    leave(&self);
}

START_TEST(inspecting_gives_what_real_ranks_hold_take_and_send)
{
    const mesh cases[] = {REPLICAS, meshes[2], meshes[3]};
    static const size_t part_counts[] = {1, 2, 2};
    use_lamb_with_clipping();
    tw_test_add_setting(&scene.settings, "batch-size", "4");
    if (_i % 2) {
        tw_test_add_setting(&scene.settings, "zero-stage", "1");
        tw_test_add_setting(&scene.settings, "gradient-accumulation-steps", "3");
    }
    json_t *root = inspect(tw_test_context(), cases[_i / 2]);
    json_t *planned = json_object_get(root, "mesh");
    ck_assert_uint_eq(json_array_size(json_object_get(planned, "parts")), part_counts[_i / 2]);
    run_on(cases[_i / 2], compare_with_report, planned);
    json_decref(root);
}
END_TEST

static tw_status report_on_mesh(tw_context *context, void *options)
{
    tw_model *model;
    tw_report *report = NULL;
    TW_TRY(tw_model_load_memory(context, scene.model.data, scene.model.len, &model));
    tw_status status = tw_report_model(model, options, &report);
    tw_report_destroy(report);
    tw_model_destroy(model);
    return status;
}

START_TEST(inspecting_survives_running_out_of_memory)
{
    scene.mesh = ONE_REPLICA;
    tw_options *options;
    TW_ASSERT_OK(tw_options_create(tw_test_context(), &options));
    set_options(options);
    tw_test_sweep_allocations_with((tw_test_sweep){.sparse = true}, report_on_mesh, options);
    tw_options_destroy(options);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("mesh reports");
    TCase *reports = tw_test_case(suite, "reports");
    tcase_add_checked_fixture(reports, set_scene, NULL);
    tcase_add_loop_test(reports, inspecting_gives_what_real_ranks_hold_take_and_send, 0, 6);
    tcase_add_test(reports, inspecting_survives_running_out_of_memory);
    return suite;
}
