/* The run command. */
#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "load.h"
#include "table.h"

enum {
    /* Leaves room within a file system's 255 bytes for suffixes, and for a temporary name. */
    LONGEST_STEM = 200,
    UTF8_CONTINUATION_MASK = 0xC0,
    UTF8_CONTINUATION = 0x80,
};

/* Returns 0 or an errno value. */
static int make_folder(const char *path)
{
    struct stat info;
    if (mkdir(path, ACCESSPERMS) == 0)
        return 0;
    const int error = errno;
    if (stat(path, &info) != 0)
        return error;
    return S_ISDIR(info.st_mode) ? 0 : ENOTDIR;
}

static tw_exit prepare_folder(const char *path)
{
    int error = 0;
    char *parent = tw_cli_require(strdup(path));
    for (char *slash = strchr(parent + 1, '/'); slash && !error; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        error = make_folder(parent);
        *slash = '/';
    }
    free(parent);

    if (!error)
        error = make_folder(path);
    if (!error && access(path, W_OK | X_OK) != 0)
        error = errno;
    if (error)
        return tw_console_fail(TW_EXIT_BAD_INPUT, "cannot write to the folder %s: %s", path,
                               strerror(error));
    return TW_EXIT_DONE;
}

/* A name from a model must not lead out of the folder, hide in it, or look like an option. The
 * caller frees the stem. */
static char *safe_stem(const char *name)
{
    char *stem = tw_cli_require(calloc(LONGEST_STEM + 1, 1));
    for (size_t length = 0; *name && length < LONGEST_STEM; name++) {
        const unsigned char byte = (unsigned char)*name;
        if ((byte & UTF8_CONTINUATION_MASK) == UTF8_CONTINUATION)
            continue;
        bool is_safe = (isascii(byte) && isalnum(byte)) || (length > 0 && strchr("-.", byte));
        stem[length++] = (char)(is_safe ? byte : '_');
    }
    if (stem[0] == '\0')
        stem[0] = '_';
    return stem;
}

static void take_stem(json_t *taken, const char *stem)
{
    if (json_object_set_new(taken, stem, json_true()) != 0)
        tw_cli_exit_out_of_memory();
}

/* The set of the outputs' names that serve as they are, and that no altered name may displace. */
static json_t *reserve_safe_names(const tw_batch *outputs)
{
    json_t *taken = tw_cli_require(json_object());
    for (size_t i = 0; i < tw_batch_count(outputs); i++) {
        const char *name = tw_tensor_name(tw_batch_at(outputs, i));
        char *stem = safe_stem(name);
        if (strcmp(stem, name) == 0)
            take_stem(taken, stem);
        free(stem);
    }
    return taken;
}

/* The caller frees the path. */
static char *choose_path(const char *folder, const char *name, json_t *taken)
{
    char *stem = safe_stem(name);
    char *unique = tw_cli_require(strdup(stem));
    if (strcmp(stem, name) != 0) {
        for (size_t suffix = 2; json_object_get(taken, unique); suffix++) {
            free(unique);
            unique = tw_cli_format("%s_%zu", stem, suffix);
        }
        take_stem(taken, unique);
    }
    const char *separator = folder[strlen(folder) - 1] == '/' ? "" : "/";
    char *path = tw_cli_format("%s%s%s.npy", folder, separator, unique);
    free(unique);
    free(stem);
    return path;
}

static tw_exit save_outputs(const tw_job *job, const tw_batch *outputs, const char *folder)
{
    json_t *taken = reserve_safe_names(outputs);
    tw_table saved = {.column_count = 4};
    tw_status status = NULL;
    for (size_t i = 0; i < tw_batch_count(outputs) && !status; i++) {
        const tw_tensor *output = tw_batch_at(outputs, i);
        char *path = choose_path(folder, tw_tensor_name(output), taken);
        status = tw_tensor_save(job->context, output, path);
        if (!status) {
            tw_table_add(&saved, "%s", tw_tensor_name(output));
            tw_table_add(&saved, "%s", tw_dtype_name(tw_tensor_dtype(output)));
            tw_table_add_shape(&saved, tw_tensor_rank(output), tw_tensor_dims(output));
            tw_table_add(&saved, "%s", path);
        }
        free(path);
    }
    tw_table_print(&saved, NULL);
    json_decref(taken);
    return tw_console_check(status);
}

/* A folder, whatever path leads to it. */
typedef struct folder_identity {
    char host[HOST_NAME_MAX + 1];
    dev_t device;
    ino_t inode;
} folder_identity;

static folder_identity identify(const char *folder)
{
    folder_identity identity = {0};
    struct stat info;
    if (gethostname(identity.host, sizeof identity.host - 1) == 0 && stat(folder, &info) == 0) {
        identity.device = info.st_dev;
        identity.inode = info.st_ino;
    }
    return identity;
}

/* Of the ranks that share a batch, and so its outputs, the first writes them. */
static bool writes_outputs(const tw_job *job)
{
    const long tensor_size = tw_job_integer(job, "tensor-parallel-size");
    const long stage_size =
        tw_world_size(job->world) / tw_job_integer(job, "pipeline-parallel-size");
    const int rank = tw_world_rank(job->world);
    return rank % tensor_size == 0 && rank < stage_size;
}

/* Each writer has outputs of its own, under the same names. The others' folder is NULL. */
static tw_exit require_own_folder(const tw_job *job, const char *folder)
{
    const int size = tw_world_size(job->world);
    folder_identity own = folder ? identify(folder) : (folder_identity){0};
    folder_identity *all = tw_cli_require(calloc((size_t)size, sizeof own));
    tw_exit outcome = tw_console_check(tw_world_all_gather(job->world, &own, sizeof own, all));
    for (int rank = 1; rank < size; rank++)
        for (int earlier = 0; earlier < rank && outcome == TW_EXIT_DONE; earlier++)
            if (strcmp(all[rank].host, all[earlier].host) == 0 && all[rank].inode != 0 &&
                all[rank].inode == all[earlier].inode && all[rank].device == all[earlier].device)
                outcome = tw_console_fail(TW_EXIT_BAD_INPUT,
                                          "ranks %d and %d have the same output-dir; give each a "
                                          "folder of its own",
                                          earlier, rank);
    free(all);
    return outcome;
}

tw_exit tw_cli_run(tw_job *job)
{
    TW_CLI_TRY(tw_job_create_trainer(job));
    TW_CLI_TRY(tw_job_open_data(job, "input", &job->data));
    const char *folder = writes_outputs(job) ? tw_options_get(job->options, "output-dir", 0) : NULL;
    TW_CLI_TRY(tw_job_share_outcome(job, folder ? prepare_folder(folder) : TW_EXIT_DONE));
    TW_CLI_TRY(require_own_folder(job, folder));

    const tw_batch *outputs;
    TW_CLI_TRY(tw_job_check(job, tw_trainer_run_dataset(job->trainer, job->data, &outputs)));
    return folder ? save_outputs(job, outputs, folder) : TW_EXIT_DONE;
}
