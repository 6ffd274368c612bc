#include "core/train/outputs.h"

#include "core/base/file.h"
#include "core/data/dataset.h"
#include "core/data/safetensors.h"
#include "core/onnx/write.h"
#include "core/train/shards.h"

typedef struct output {
    const char *option, *path;
    const char *may_replace; /* the source of the same kind, if there is one */
} output;

static bool clash(const char *path, const char *other)
{
    return other && tw_same_file(path, other);
}

static tw_status check_spares_sources(const tw_trainer *trainer, const output *written)
{
    const struct {
        const char *what, *path;
    } sources[] = {
        {"the model", trainer->model->source},
        {"the weights to load", trainer->settings->load_weights},
        {"the configuration", trainer->settings->config},
    };
    for (size_t i = 0; i < TW_COUNT_OF(sources); i++)
        if (sources[i].path != written->may_replace && clash(written->path, sources[i].path))
            return tw_fail(TW_INVALID_ARGUMENT, "%s holds %s; choose another path", written->path,
                           sources[i].what);
    return NULL;
}

static tw_status check_output(const tw_trainer *trainer, const output *outputs, size_t index,
                              const tw_dataset *train_data, const tw_dataset *test_data)
{
    const char *path = outputs[index].path;
    if (tw_dataset_has_source(train_data, path) || tw_dataset_has_source(test_data, path))
        return tw_fail(TW_INVALID_ARGUMENT, "%s holds data; choose another path", path);
    TW_TRY(check_spares_sources(trainer, &outputs[index]));
    for (size_t i = 0; i < index; i++)
        if (clash(path, outputs[i].path))
            return tw_fail(TW_INVALID_ARGUMENT, "%s is also the path of %s; choose another", path,
                           outputs[i].option);
    return tw_model_check_target(trainer->model, path);
}

static tw_status check_weight_names(const tw_weights *weights)
{
    for (size_t i = 0; i < weights->count; i++)
        if (tw_weight_is_stored(&weights->items[i]))
            TW_TRY(tw_safetensors_check_name(weights->items[i].initializer->tensor.name));
    return NULL;
}

tw_status tw_check_outputs(const tw_trainer *trainer, const tw_dataset *train_data,
                           const tw_dataset *test_data)
{
    const tw_settings *settings = trainer->settings;
    bool writes = tw_trainer_writes(trainer);
    const output outputs[] = {
        {"save-model", tw_trainer_writes_model(trainer) ? settings->save_model : NULL,
         trainer->model->source},
        {"log-csv", writes ? settings->log_csv : NULL, NULL},
        {"save-weights", writes ? settings->save_weights : NULL, settings->load_weights},
        {"profile-trace", writes ? settings->profile_trace : NULL, NULL},
    };
    for (size_t i = 0; i < TW_COUNT_OF(outputs); i++)
        if (outputs[i].path)
            TW_TRY(tw_annotate(check_output(trainer, outputs, i, train_data, test_data), "%s",
                               outputs[i].option));
    bool saves_by_name = settings->save_weights || settings->checkpoint_dir;
    return saves_by_name ? check_weight_names(&trainer->state.weights) : NULL;
}
