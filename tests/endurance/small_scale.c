/* Sends a small job down the paths that only large ones take. */
#include "core/data/prefetcher.h"
#include "core/onnx/write.h"
#include "tests/endurance/wrapping.h"

enum {
    LARGEST_SELF_CONTAINED = 4096
};

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */

TW_WRAPS(tw_prefetcher_pays);
TW_WRAPS(tw_model_write);

/* Every batch is gathered on a thread of its own. */
bool __wrap_tw_prefetcher_pays(const tw_prefetcher *prefetcher)
{
    (void)prefetcher;
    return true;
}

/* The wide model is saved with external data. */
tw_status __wrap_tw_model_write(const tw_model *model, const void *const *values, const char *path)
{
    return tw_model_write_within(model, values, path, LARGEST_SELF_CONTAINED);
}

/* NOLINTEND(bugprone-reserved-identifier) */
