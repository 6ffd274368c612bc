#include "tests/ranks/mesh_scene.h"

mesh_scene scene;

void set_scene(void)
{
    tw_test_random random = {1};
    Onnx__ModelProto *model = tw_test_model(17);
    Onnx__GraphProto *graph = model->graph;
    tw_test_model_input(graph, "x", TW_F64, TW_SHAPE(TW_FREE, WIDTH));
    tw_test_random_initializer(graph, "up", &random, TW_F64, TW_SHAPE(WIDTH, HIDDEN), -0.4, 0.4);
    tw_test_random_initializer(graph, "bias", &random, TW_F64, TW_SHAPE(HIDDEN), -1, 1);
    tw_test_random_initializer(graph, "down", &random, TW_F64, TW_SHAPE(HIDDEN, WIDTH), -0.4, 0.4);
    tw_test_random_initializer(graph, "scale", &random, TW_F64, TW_SHAPE(WIDTH), 0.5, 1.5);
    tw_test_random_initializer(graph, "shift", &random, TW_F64, TW_SHAPE(WIDTH), -1, 1);
    tw_test_random_initializer(graph, "head", &random, TW_F64, TW_SHAPE(WIDTH, CLASSES), -1, 1);
    tw_test_node(graph, "MatMul", "x up", "product");
    tw_test_node(graph, "Add", "product bias", "biased");
    tw_test_node(graph, "Tanh", "biased", "hidden");
    tw_test_node(graph, "MatMul", "hidden down", "block");
    tw_test_node(graph, "Add", "block x", "sum");
    tw_test_node(graph, "LayerNormalization", "sum scale shift", "normal");
    tw_test_node(graph, "MatMul", "normal head", "y");
    tw_test_model_output(graph, "y", TW_F64, TW_SHAPE(TW_FREE, CLASSES));

    memset(&scene, 0, sizeof scene);
    scene.model = tw_test_model_bytes(model);
    scene.checkpoint = tw_test_path("checkpoint");
    tw_test_draw_examples(&random, TW_SHAPE(EXAMPLE_COUNT, WIDTH), CLASSES, scene.x, scene.labels);
}

void use_lamb_with_clipping(void)
{
    tw_test_add_setting(&scene.settings, "optimizer", "lamb");
    tw_test_add_setting(&scene.settings, "weight-decay", "0.1");
    tw_test_add_setting(&scene.settings, "max-grad-norm", "0.1");
}

void set_options(tw_options *options)
{
    static const tw_test_settings common = {{"loss", "cross-entropy", "device", "reference",
                                             "learning-rate", "0.1", "gradient-norms", "true"}};
    tw_test_apply_settings(&common, options);
    TW_ASSERT_OK(tw_options_set(options, "tensor-parallel-size", scene.mesh.tensor_size));
    TW_ASSERT_OK(tw_options_set(options, "pipeline-parallel-size", scene.mesh.stage_count));
    tw_test_apply_settings(&scene.settings, options);

    if (strcmp(scene.mesh.tensor_size, "1") != 0) {
        TW_ASSERT_OK(tw_options_set(options, "shard", "up=RS[0]"));
        TW_ASSERT_OK(tw_options_set(options, "shard", "bias=S[0]"));
        TW_ASSERT_OK(tw_options_set(options, "shard", "down=S[0]R"));
    }
    if (strcmp(scene.mesh.stage_count, "1") != 0) {
        TW_ASSERT_OK(tw_options_set(options, "pipeline-cut", "hidden"));
        TW_ASSERT_OK(tw_options_set(options, "pipeline-micro-batches", "2"));
    }
}

void run_on(mesh ranks, tw_test_rank_body *body, void *data)
{
    scene.mesh = ranks;
    tw_test_run_ranks(ranks.size, body, data);
}

tw_test_member join(tw_test_rank *rank)
{
    set_options(rank->options);
    return tw_test_join(rank, scene.model);
}

const tw_team *team_of(const tw_test_member *self)
{
    return &self->trainer->state.team;
}

void leave(tw_test_member *self)
{
    outcome *own = &scene.found[self->rank->rank];
    TW_ASSERT_OK(
        tw_trainer_get(self->trainer, TW_WEIGHTS, NULL, own->weights, sizeof own->weights));
    tw_test_leave(self);
}

const tw_batch *take(const tw_test_member *self, tw_range examples)
{
    return tw_test_take(self, TW_SHAPE(examples.count, WIDTH), &scene.x[examples.first * WIDTH],
                        examples.count, &scene.labels[examples.first]);
}
