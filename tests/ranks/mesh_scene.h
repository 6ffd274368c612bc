/* The model, the examples and the meshes that the suites of meshes share. */
#ifndef TW_TESTS_RANKS_MESH_SCENE_H
#define TW_TESTS_RANKS_MESH_SCENE_H

#include "core/train/trainer.h"
#include "tests/ranks/members.h"

enum {
    WIDTH = 12,
    HIDDEN = 22, /* which three ranks cannot share equally */
    CLASSES = 5,
    EXAMPLE_COUNT = 8,
    PARAMETER_COUNT = 6,
    WEIGHT_COUNT = 2 * WIDTH * HIDDEN + HIDDEN + 2 * WIDTH + WIDTH * CLASSES,
    UPDATE_COUNT = 3,
};

typedef struct mesh {
    int size;
    const char *tensor_size, *stage_count;
} mesh;

static const mesh meshes[] = {{4, "2", "1"}, {4, "1", "2"}, {8, "2", "2"}, {3, "3", "1"}};
static const mesh ALONE = {1, "1", "1"}, REPLICAS = {3, "1", "1"};
static const mesh ONE_REPLICA = {4, "2", "2"};

/* What a rank has come to. */
typedef struct outcome {
    double weights[WEIGHT_COUNT];
    double losses[UPDATE_COUNT];
    double norms[UPDATE_COUNT][1 + PARAMETER_COUNT];
} outcome;

/* What the ranks share. They only read it, but for their own outcomes. */
typedef struct mesh_scene {
    ProtobufCBinaryData model;
    mesh mesh;
    tw_test_settings settings;
    const char *checkpoint;
    bool idles_by_updating; /* and not by stepping on an empty batch */
    double x[EXAMPLE_COUNT * WIDTH];
    int64_t labels[EXAMPLE_COUNT];
    outcome found[TW_TEST_MOST_RANKS];
} mesh_scene;

extern mesh_scene scene;

/* A feed-forward block with a residual connection, a norm and a head. */
void set_scene(void);
void use_lamb_with_clipping(void);
void set_options(tw_options *options);
void run_on(mesh ranks, tw_test_rank_body *body, void *data);

tw_test_member join(tw_test_rank *rank);
const tw_team *team_of(const tw_test_member *self);
/* Notes the rank's weights in its outcome. */
void leave(tw_test_member *self);
const tw_batch *take(const tw_test_member *self, tw_range examples);

#endif
