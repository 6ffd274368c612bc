#include "tests/endurance/inputs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/data/spool.h"
#include "tests/data/files.h"
#include "tests/support/models.h"

static const char *const classes[] = {"ash", "beech", "cedar"};

/* A key of 14 letters ends just where jansson's buffer for a token must first grow. */
static const char OPTIONS[] = "{\"loss\": \"cross-entropy\", \"optimizer\": \"adamw\",\n"
                              " \"gradient-norms\": true, \"learning-rate\": 0.0100000000001,\n"
                              " \"batch-size\": 4, \"threads\": 1}\n";

static void write_model(int64_t width)
{
    tw_test_random random = {1};
    int64_t class_count = TW_COUNT_OF(classes);
    Onnx__ModelProto *model = tw_test_model(17);
    Onnx__GraphProto *graph = model->graph;
    tw_test_model_input(graph, "x", TW_F32, TW_SHAPE(TW_FREE, width));
    tw_test_random_initializer(graph, "w1", &random, TW_F32, TW_SHAPE(width, width), -1, 1);
    tw_test_node(graph, "MatMul", "x w1", "hidden");

    static const char *const vectors[] = {"scale", "shift", "mean", "variance"};
    for (size_t i = 0; i < TW_COUNT_OF(vectors); i++)
        tw_test_random_initializer(graph, vectors[i], &random, TW_F32, TW_SHAPE(width), 0.5, 1);
    Onnx__NodeProto *norm =
        tw_test_node(graph, "BatchNormalization", "hidden scale shift mean variance",
                     "normal next_mean next_variance");
    tw_test_set_int(norm, "training_mode", 1);

    tw_test_initializer(graph, "ratio", TW_F32, (tw_shape){0}, (double[]){0.25});
    tw_test_initializer(graph, "training", TW_BOOL, (tw_shape){0}, (double[]){1});
    tw_test_node(graph, "Dropout", "normal ratio training", "thinned");

    tw_test_random_initializer(graph, "w2", &random, TW_F32, TW_SHAPE(width, class_count), -1, 1);
    tw_test_node(graph, "MatMul", "thinned w2", "y");
    tw_test_model_output(graph, "y", TW_F32, TW_SHAPE(TW_FREE, class_count));
    tw_test_model_file(model, "model.onnx");
}

static void write_csv(int64_t width, const double *features, const double *labels)
{
    tw_text text = {.arena = tw_test_arena()};
    for (int64_t column = 0; column < width; column++)
        tw_text_append(&text, "feature_%06" PRId64 ",", column);
    tw_text_append(&text, "label\n");
    for (int64_t row = 0; row < TW_EXAMPLE_COUNT; row++) {
        for (int64_t column = 0; column < width; column++)
            tw_text_append(&text, "%.9g,", features[row * width + column]);
        tw_text_append(&text, "%s\n", classes[(size_t)labels[row]]);
    }
    tw_test_write_file("train.csv", tw_text_get(&text), text.length);
}

static void write_data(int64_t width)
{
    tw_test_random random = {2};
    size_t feature_count = (size_t)(TW_EXAMPLE_COUNT * width);
    double *features = tw_arena_allocate(tw_test_arena(), feature_count, sizeof *features);
    for (size_t i = 0; i < feature_count; i++)
        features[i] = tw_test_real(&random, -1, 1);
    double labels[TW_EXAMPLE_COUNT];
    for (size_t i = 0; i < TW_EXAMPLE_COUNT; i++)
        labels[i] = (double)(i % TW_COUNT_OF(classes));

    tw_test_bytes x = tw_test_npy(TW_F32, TW_SHAPE(TW_EXAMPLE_COUNT, width), features);
    tw_test_bytes label = tw_test_npy(TW_I64, TW_SHAPE(TW_EXAMPLE_COUNT), labels);
    const tw_test_member members[] = {{"x.npy", x, true}, {"label.npy", label, false}};
    tw_test_source(NULL, "train.npz", tw_test_zip(members, TW_COUNT_OF(members)));
    tw_test_source(NULL, "x.npy.gz", tw_test_gzip(x));
    tw_test_source(NULL, "label.npy", label);
    write_csv(width, features, labels);
}

void tw_inputs_create(int64_t width)
{
    /* Thousands of files are made and synced, which is much cheaper in memory. */
    if (access("/dev/shm", W_OK) == 0)
        setenv("TMPDIR", "/dev/shm", 0);
    ck_assert_int_eq(chdir(tw_test_path(".")), 0);
    ck_assert_int_eq(mkdir("out", ACCESSPERMS), 0);
    write_model(width);
    write_data(width);
    tw_test_write_file("options.json", OPTIONS, sizeof OPTIONS - 1);
}

void tw_inputs_add_large(void)
{
    const size_t period = 101;
    size_t example_count = TW_SPOOL_HEAP_BYTES / (TW_COUNT_OF(classes) * sizeof(float)) + 1;
    double *features =
        tw_arena_allocate(tw_test_arena(), example_count * TW_NARROW, sizeof *features);
    for (size_t i = 0; i < example_count * TW_NARROW; i++)
        features[i] = (double)(i % period);
    tw_test_bytes x = tw_test_npy(TW_F32, TW_SHAPE((int64_t)example_count, TW_NARROW), features);
    tw_test_source(NULL, "large.npy.gz", tw_test_gzip(x));
    setenv("TMPDIR", tw_test_path("out"), 1);
}
