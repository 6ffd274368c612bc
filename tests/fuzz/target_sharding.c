/* Sharding specs. The parts are a spec, a mesh's shape and its ranks. */
#include <string.h>

#include "core/graph/sharding.h"
#include "tests/fuzz/fuzz.h"

/* Shards are cut only on meshes within these bounds, since that takes time. */
enum {
    WORLD_SIZE = 8,
    MOST_PLACES = 16
};

static void check_printing(const tw_sharding *sharding)
{
    tw_sharding again;
    tw_fuzz_expect_ok(tw_sharding_parse(tw_sharding_format(sharding).text, sharding->mesh, &again));
    TW_FUZZ_CHECK(tw_sharding_equal(sharding, &again));
}

static tw_shape choose_shape(const tw_fuzz_input *input, int axis_count)
{
    static const int64_t sizes[] = {1, 2, 1, 5, 3, 1, 2};
    tw_shape shape = {.rank = axis_count};
    for (int axis = 0; axis < axis_count; axis++)
        shape.dims[axis] = sizes[(input->size + (size_t)axis) % TW_COUNT_OF(sizes)];
    return shape;
}

static unsigned char *allocate_tensor(const tw_fuzz_input *input, tw_shape shape)
{
    unsigned char *elements = tw_arena_allocate(input->arena, tw_shape_bytes(shape, TW_U8), 1);
    TW_FUZZ_CHECK(elements);
    return elements;
}

/* The ranks' shards must give back the tensor's shape and elements. */
static void cut_and_join(const tw_fuzz_input *input, const tw_sharding *sharding)
{
    tw_shape whole = choose_shape(input, sharding->axis_count);
    size_t count = (size_t)tw_shape_count(whole);
    unsigned char *original = allocate_tensor(input, whole);
    unsigned char *joined = allocate_tensor(input, whole);
    for (size_t i = 0; i < count; i++)
        original[i] = (unsigned char)(1 + i % UINT8_MAX);

    tw_shape locals[WORLD_SIZE];
    for (int32_t rank = 0; rank < WORLD_SIZE; rank++) {
        locals[rank] = tw_sharding_local_shape(sharding, whole, rank);
        unsigned char *shard = allocate_tensor(input, locals[rank]);
        tw_fuzz_expect_ok(
            tw_sharding_copy_shard(sharding, rank, TW_U8, whole.rank, whole.dims, original, shard));
        tw_sharding_put(sharding, TW_U8, whole, rank, shard, joined);
        TW_FUZZ_CHECK(tw_sharding_compare(sharding, whole, rank, 0) ==
                      tw_sharding_compare(sharding, whole, 0, rank));
    }
    TW_FUZZ_CHECK(memcmp(joined, original, count) == 0);

    tw_shape found;
    tw_fuzz_expect_ok(tw_sharding_whole_shape(sharding, locals, WORLD_SIZE, &found));
    TW_FUZZ_CHECK(tw_shape_equal(found, whole));
    if (tw_sharding_is_replicated(sharding))
        TW_FUZZ_CHECK(tw_shape_equal(locals[sharding->mesh.ranks[0]], whole));
}

tw_status tw_fuzz_sharding(const tw_fuzz_input *input)
{
    tw_fuzz_input rest = *input;
    const char *spec = tw_fuzz_take_text(&rest);
    const char *mesh_shape = tw_fuzz_take_text(&rest);
    const char *mesh_ranks = tw_fuzz_take_text(&rest);
    tw_sharding *sharding;
    TW_TRY(tw_sharding_create(input->context, spec, mesh_shape, mesh_ranks, &sharding));

    check_printing(sharding);
    if (tw_fuzz_consume(tw_mesh_require_within(sharding->mesh, WORLD_SIZE)) == TW_OK &&
        tw_shape_count(sharding->mesh.shape) <= MOST_PLACES)
        cut_and_join(input, sharding);
    tw_sharding_destroy(sharding);
    return NULL;
}
