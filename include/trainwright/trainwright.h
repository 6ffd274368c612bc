/* Trainwright trains ONNX models. This is the whole interface for applications.
 *
 * Errors.   A function that can fail returns a tw_status: NULL on success, otherwise an error that
 *           the caller destroys. After a failure, handles in out_ parameters are NULL. The library
 *           never aborts, exits or prints.
 * Handles.  Every destroy function accepts NULL. A handle keeps alive whatever it needs of others,
 *           so handles may be destroyed in any order.
 * Threads.  A handle serves one thread at a time, except that contexts, models and data sets may be
 *           shared once they are set up. Trainers are independent of one another.
 * Structs.  The library's structs grow by appending, so they are only ever passed by pointer.
 *           A field that is added names its first version, to compare with tw_version. */
#ifndef TRAINWRIGHT_TRAINWRIGHT_H
#define TRAINWRIGHT_TRAINWRIGHT_H

#include <trainwright/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, as "major.minor.patch". */
TW_EXPORT const char *tw_version(void);

/* A short name such as "f32", or "unknown". */
TW_EXPORT const char *tw_dtype_name(tw_dtype dtype);

/* ---- Status ---- */

typedef struct tw_error *tw_status;

TW_EXPORT tw_code tw_status_code(tw_status status);
/* Names the file, node or option at fault. Valid until the status is destroyed; "" for NULL. */
TW_EXPORT const char *tw_status_message(tw_status status);
TW_EXPORT void tw_status_destroy(tw_status status);

/* ---- Context: where host memory comes from and where notices go ---- */

typedef struct tw_context tw_context;

/* Both functions follow malloc and free, and must be thread-safe if the context is shared. */
typedef struct tw_allocator {
    size_t struct_size; /* sizeof(tw_allocator) */
    void *user_data;
    void *(*allocate)(void *user_data, size_t bytes);
    void (*deallocate)(void *user_data, void *memory);
} tw_allocator;

typedef enum tw_log_level {
    TW_LOG_NOTICE = 0,  /* a decision taken on the user's behalf */
    TW_LOG_WARNING = 1, /* training goes on, but probably not as intended */
} tw_log_level;

typedef void (*tw_log_handler)(void *user_data, tw_log_level level, const char *message);

/* Copies allocator; NULL selects malloc. */
TW_EXPORT TW_MUST_USE tw_status tw_context_create(const tw_allocator *allocator,
                                                  tw_context **out_context);
TW_EXPORT void tw_context_destroy(tw_context *context);
/* Without a handler, notices and warnings are dropped. */
TW_EXPORT void tw_context_set_log_handler(tw_context *context, tw_log_handler handler,
                                          void *user_data);

/* ---- Options (docs/options.md) ---- */

typedef struct tw_options tw_options;

typedef enum tw_option_type {
    TW_OPTION_FLAG = 0, /* "true" or "false" */
    TW_OPTION_INTEGER = 1,
    TW_OPTION_REAL = 2,
    TW_OPTION_TEXT = 3,
    TW_OPTION_CHOICE = 4,
    TW_OPTION_LIST = 5, /* text; each use adds an item */
} tw_option_type;

/* The commands that an option bears on, as bits. */
typedef enum tw_command {
    TW_COMMAND_TRAIN = 1,
    TW_COMMAND_EVAL = 2,
    TW_COMMAND_RUN = 4,
    TW_COMMAND_INSPECT = 8,
    TW_COMMAND_DEVICES = 16,
    TW_COMMAND_OPS = 32,
    TW_COMMAND_CHECK_PROVIDER = 64,
} tw_command;

/* One row of the option table. */
typedef struct tw_option_info {
    const char *name;
    const char *group; /* a heading for help and reference pages */
    const char *help;
    const char *value_name;     /* such as "FILE"; NULL for a flag */
    const char *default_value;  /* NULL where leaving the option out has a meaning of its own */
    const char *const *choices; /* ends with NULL; NULL unless type is TW_OPTION_CHOICE */
    double minimum, maximum;    /* of a number; inclusive */
    tw_option_type type;
    uint32_t commands; /* tw_command bits */
} tw_option_info;

TW_EXPORT size_t tw_option_count(void);
/* NULL past the end. */
TW_EXPORT const tw_option_info *tw_option_at(size_t index);
/* Names may use _ for -. The error for an unknown name suggests the nearest. */
TW_EXPORT TW_MUST_USE tw_status tw_option_find(const char *name, const tw_option_info **out_info);

TW_EXPORT TW_MUST_USE tw_status tw_options_create(tw_context *context, tw_options **out_options);
TW_EXPORT void tw_options_destroy(tw_options *options);
/* Parses value as the command line would, whatever the locale. NULL restores the default or empties
 * a list. Setting config loads that file. A failure changes nothing. */
TW_EXPORT TW_MUST_USE tw_status tw_options_set(tw_options *options, const char *name,
                                               const char *value);
/* Sets the options in a file that holds one JSON object; its lists replace those that were set. A
 * failure changes nothing. */
TW_EXPORT TW_MUST_USE tw_status tw_options_load(tw_options *options, const char *path);
/* The index-th item of a list, or for index 0 the value or default of any other option. NULL where
 * there is none. Valid until the options are destroyed. */
TW_EXPORT const char *tw_options_get(const tw_options *options, const char *name, size_t index);

/* ---- Tensors and batches ---- */

/* A named, dense, row-major array in host memory, or the description of one. A tensor belongs to
 * the batch or model that returned it. */
typedef struct tw_tensor tw_tensor;

/* In a description: a size or rank that the model leaves open. */
#define TW_FREE (-1)

TW_EXPORT const char *tw_tensor_name(const tw_tensor *tensor);
TW_EXPORT tw_dtype tw_tensor_dtype(const tw_tensor *tensor);
TW_EXPORT int tw_tensor_rank(const tw_tensor *tensor);
TW_EXPORT const int64_t *tw_tensor_dims(const tw_tensor *tensor);
/* NULL in a description. */
TW_EXPORT const void *tw_tensor_data(const tw_tensor *tensor);
/* Writes a .npy file. An existing file is replaced only by a complete one. */
TW_EXPORT TW_MUST_USE tw_status tw_tensor_save(tw_context *context, const tw_tensor *tensor,
                                               const char *path);

/* Tensors by name: the inputs or outputs of one step. */
typedef struct tw_batch tw_batch;

TW_EXPORT TW_MUST_USE tw_status tw_batch_create(tw_context *context, tw_batch **out_batch);
TW_EXPORT void tw_batch_destroy(tw_batch *batch);
/* Adds or replaces a tensor. Copies name and dims, and borrows data while the batch is in use. */
TW_EXPORT TW_MUST_USE tw_status tw_batch_set(tw_batch *batch, const char *name, tw_dtype dtype,
                                             int rank, const int64_t *dims, const void *data);
TW_EXPORT size_t tw_batch_count(const tw_batch *batch);
/* In the order of first insertion. Both return NULL where there is no such tensor. */
TW_EXPORT const tw_tensor *tw_batch_at(const tw_batch *batch, size_t index);
TW_EXPORT const tw_tensor *tw_batch_find(const tw_batch *batch, const char *name);

/* ---- Data sets (docs/data.md) ---- */

/* Named arrays from files or from memory. */
typedef struct tw_dataset tw_dataset;

TW_EXPORT TW_MUST_USE tw_status tw_dataset_create(tw_context *context, tw_dataset **out_dataset);
TW_EXPORT void tw_dataset_destroy(tw_dataset *dataset);
/* Adds a source such as "FILE.npz", a folder of records, or "NAME=FILE" for a .npy or IDX file. A
 * failure changes nothing. */
TW_EXPORT TW_MUST_USE tw_status tw_dataset_add(tw_dataset *dataset, const char *source);
/* Adds an array in memory. Copies its name and dims, and borrows its data for as long as the data
 * set or a loader of it exists. A failure changes nothing. */
TW_EXPORT TW_MUST_USE tw_status tw_dataset_add_tensor(tw_dataset *dataset, const tw_tensor *tensor);
/* Gives an array the name of its input. Copies new_name. A failure changes nothing. */
TW_EXPORT TW_MUST_USE tw_status tw_dataset_rename(tw_dataset *dataset, const char *name,
                                                  const char *new_name);

/* ---- Models ---- */

/* An ONNX model as it was read. Training never changes it. */
typedef struct tw_model tw_model;

TW_EXPORT TW_MUST_USE tw_status tw_model_load(tw_context *context, const char *path,
                                              tw_model **out_model);
/* Copies what it needs of bytes. */
TW_EXPORT TW_MUST_USE tw_status tw_model_load_memory(tw_context *context, const void *bytes,
                                                     size_t size, tw_model **out_model);
TW_EXPORT void tw_model_destroy(tw_model *model);
/* Descriptions of the inputs that have no initializer, and of the outputs. NULL past the end. */
TW_EXPORT const tw_tensor *tw_model_input(const tw_model *model, size_t index);
TW_EXPORT const tw_tensor *tw_model_output(const tw_model *model, size_t index);

/* ---- Ranks (docs/ranks.md) ---- */

/* The processes that train together. A function that is "collective" is called by every rank, in
 * the same order, and fails on all if it fails on one. After TW_COMMUNICATION_ERROR every such call
 * fails. A world and its trainers serve one thread at a time. */
typedef struct tw_world tw_world;

/* These three are collective. options may be NULL; collectives and collective-timeout count. */

/* The processes that mpirun or srun has started. Without a launcher it is this one alone, and no
 * plugin is loaded. Initialises MPI unless the application has, and then finalises it at exit. */
TW_EXPORT TW_MUST_USE tw_status tw_world_create(tw_context *context, const tw_options *options,
                                                tw_world **out_world);
/* Takes the address of an MPI_Comm, and duplicates that. Destroy the world before MPI_Finalize. */
TW_EXPORT TW_MUST_USE tw_status tw_world_create_from_mpi(tw_context *context,
                                                         const tw_options *options,
                                                         const void *communicator,
                                                         tw_world **out_world);
/* Needs no MPI: all ranks pass the id that one has made. device_index is this rank's GPU. */
TW_EXPORT TW_MUST_USE tw_status tw_world_create_from_id(tw_context *context,
                                                        const tw_options *options, const void *id,
                                                        int rank, int size, int device_index,
                                                        tw_world **out_world);
/* Fills TW_WORLD_ID_BYTES, for one world. The plugin is nccl, unless collectives names another. */
TW_EXPORT TW_MUST_USE tw_status tw_world_make_id(tw_context *context, const tw_options *options,
                                                 void *out_id);
TW_EXPORT void tw_world_destroy(tw_world *world);

/* Here and below, a NULL world is this process alone. Ranks count from 0. */
TW_EXPORT int tw_world_rank(const tw_world *world);
TW_EXPORT int tw_world_size(const tw_world *world);

/* Collective. Consumes this rank's status, and gives every rank that of the first that has failed.
 * A failure also ends whichever collective call the other ranks make next, so that a rank which
 * cannot go on need not leave them waiting. One that all ranks have had is only passed through. */
TW_EXPORT TW_MUST_USE tw_status tw_world_agree(tw_world *world, tw_status status);
/* Collective. Gives every rank the bytes of all, which are equally many, in the ranks' order. */
TW_EXPORT TW_MUST_USE tw_status tw_world_all_gather(tw_world *world, const void *own, size_t bytes,
                                                    void *out_all);

/* ---- Sharded tensors (docs/sharding.md) ---- */

/* How tensors are cut over a mesh of ranks. */
typedef struct tw_sharding tw_sharding;

/* From texts such as "RRS[0]", "[2]" and "[0, 1]". The ranks are in row-major order. */
TW_EXPORT TW_MUST_USE tw_status tw_sharding_create(tw_context *context, const char *spec,
                                                   const char *mesh_shape, const char *mesh_ranks,
                                                   tw_sharding **out_sharding);
TW_EXPORT void tw_sharding_destroy(tw_sharding *sharding);

/* Below, dims are those of the whole tensor. A rank that the mesh lacks holds nothing, and its dims
 * are 0. The address of an empty shard may be NULL. */

TW_EXPORT TW_MUST_USE tw_status tw_sharding_local_dims(const tw_sharding *sharding, int rank,
                                                       int axis_count, const int64_t *dims,
                                                       int64_t *out_dims);
TW_EXPORT TW_MUST_USE tw_status tw_sharding_copy_shard(const tw_sharding *sharding, int rank,
                                                       tw_dtype dtype, int axis_count,
                                                       const int64_t *dims, const void *whole,
                                                       void *out_shard);
/* Collective. Takes this rank's shard under from, and gives its shard under to. The two lie in host
 * memory and do not overlap. */
TW_EXPORT TW_MUST_USE tw_status tw_world_reshard(tw_world *world, const tw_sharding *from,
                                                 const tw_sharding *to, tw_dtype dtype,
                                                 int axis_count, const int64_t *dims,
                                                 const void *shard, void *out_shard);

/* ---- Training ---- */

/* One copy of a model's weights and optimizer state, on the chosen devices. */
typedef struct tw_trainer tw_trainer;

typedef struct tw_metrics {
    int64_t examples;
    double loss;
    double accuracy; /* from 0 to 1; NaN unless the attached loss makes the model a classifier */
} tw_metrics;

typedef enum tw_event {
    TW_EVENT_UPDATE = 0,    /* the weights were updated */
    TW_EVENT_EPOCH_END = 1, /* an epoch, or the last part of one, ended and was tested */
    TW_EVENT_SKIP = 2, /* an update was skipped, because its loss or gradients were not finite */
} tw_event;

typedef struct tw_progress {
    tw_event event;              /* ignore those that you do not know */
    int64_t step, total_steps;   /* updates made so far, and when training will stop */
    int64_t epoch, total_epochs; /* from 1 */
    int64_t examples;            /* in the update, or in the epoch */
    double loss;                 /* before the update, or the epoch's mean */
    double learning_rate;
    double seconds;         /* wall time of the update, or of the epoch without its test */
    const tw_metrics *test; /* at an epoch's end if there is test data, otherwise NULL */
    /* Of an update or a skip, f64 scalars under the names of the CSV log's further columns, such as
     * "gradient_norm"; otherwise NULL. */
    const tw_batch *details;
} tw_progress;

/* Returns false to stop. */
typedef bool (*tw_progress_handler)(void *user_data, const tw_progress *progress);

/* Copies options; NULL selects the defaults. Fails if a device cannot be opened, or if the model
 * has unsupported nodes, all of which the error names. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_create(tw_model *model, const tw_options *options,
                                                  tw_trainer **out_trainer);
/* Collective. The trainer starts from rank 0's weights, and each update uses all ranks' batches.
 * Fails, and says what differs, unless their models and options agree. docs/ranks.md lists which of
 * its functions are then collective. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_create_in(tw_world *world, tw_model *model,
                                                     const tw_options *options,
                                                     tw_trainer **out_trainer);
TW_EXPORT void tw_trainer_destroy(tw_trainer *trainer);

/* Descriptions of what a batch holds: the model's inputs, and then the further tensors that an
 * attached loss needs. NULL past the end. */
TW_EXPORT const tw_tensor *tw_trainer_input(const tw_trainer *trainer, size_t index);

/* Plans the update for batches like this one, so that a model which cannot be trained on the chosen
 * devices is found out early. With NULL, plans for the batch size in the options and the shapes
 * that the model declares, if it declares them. Calling it is optional. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_prepare(tw_trainer *trainer, const tw_batch *batch);

/* One update, or with gradient-accumulation-steps one of its batches. The batch holds the model's
 * inputs, and the labels of any attached loss. The first batch of each shape is planned; later ones
 * allocate nothing. Bad data is TW_INVALID_DATA and changes nothing. An update whose loss or
 * gradients are not finite is skipped. out_loss, the batch's own, may be NULL. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_step(tw_trainer *trainer, const tw_batch *batch,
                                                double *out_loss);
/* The same, and gives all of the model's outputs from before the update, as tw_trainer_forward
 * does. It takes the passes apart, and so is slower and not for a pipeline or an empty batch. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_step_outputs(tw_trainer *trainer, const tw_batch *batch,
                                                        const tw_batch **out_outputs,
                                                        double *out_loss);
/* The unweighted value of a named loss-term for the batch of the latest tw_trainer_step or
 * tw_trainer_forward alone. NaN before the first, or if that batch gave no loss. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_last_loss(const tw_trainer *trainer, const char *term,
                                                     double *out_loss);
/* The latest update or skip, without its time and place in the epochs. NULL before the first. It
 * belongs to the trainer and lasts until the next. */
TW_EXPORT const tw_progress *tw_trainer_last_update(const tw_trainer *trainer);
/* The updates made so far, with those of a loaded checkpoint. */
TW_EXPORT int64_t tw_trainer_update_count(const tw_trainer *trainer);
/* The same with the skipped ones. */
TW_EXPORT int64_t tw_trainer_attempt_count(const tw_trainer *trainer);
/* Replaces the learning-rate option from the next update on, and plans nothing anew. A schedule
 * still scales it, and a parameter group with a rate of its own keeps that. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_set_learning_rate(tw_trainer *trainer, double rate);
/* Replaces the loss-scale option, which must be set, from the next batch on, and plans nothing
 * anew. The caller then answers for overflows: one at a scale above 1 gives no warning. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_set_loss_scale(tw_trainer *trainer, double scale);

/* Each batch's mean loss counts 1 / gradient-accumulation-steps, unless all of an update's batches
 * are announced before the first is trained on. Then the update equals that of one large batch,
 * whatever their number, sizes and label counts, and tw_trainer_step makes it after the last of
 * them. Announcing runs only what counts the labels. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_announce(tw_trainer *trainer, const tw_batch *batch);
/* The same from totals over the update: its examples, and the labels (or the sum of their class
 * weights) of each mean cross-entropy, in the order of the terms and of the model's nodes. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_announce_counts(tw_trainer *trainer, int64_t examples,
                                                           const double *counts, size_t count);

/* A forward pass in training mode. If names is NULL and there is a loss, it gives every output and
 * the loss, which the backward pass differentiates. Otherwise it gives the outputs in names, which
 * ends with NULL, or else all; the caller supplies their gradients, and *out_loss is NaN. Outputs
 * belong to the trainer and last until its next forward pass or run. Both out_ parameters may be
 * NULL. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_forward(tw_trainer *trainer, const tw_batch *batch,
                                                   const char *const *names,
                                                   const tw_batch **out_outputs, double *out_loss);
/* Adds the gradients of the latest forward pass to the parameters'. Runs and evaluations may come
 * between the two. output_gradients is NULL for the loss. Otherwise it has a gradient for each
 * float output that was given, by name, and neither the loss scale nor accumulation scales those.
 * out_input_gradients needs the input-gradients option and may be NULL; they last until the
 * trainer's next call. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_backward(tw_trainer *trainer,
                                                    const tw_batch *output_gradients,
                                                    const tw_batch **out_input_gradients);
/* Updates the parameters that have received a gradient, and clears the gradients. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_update(tw_trainer *trainer);
/* Forgets the gradients, statistics and announcements since the last update. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_clear_gradients(tw_trainer *trainer);

typedef enum tw_quantity {
    TW_WEIGHTS = 0,
    TW_GRADIENTS = 1, /* accumulated since the last update, unscaled and not yet clipped */
    /* The optimizer's state, for reading only. TW_NOT_FOUND where it keeps none. With zero-stage,
     * reading is collective. */
    TW_FIRST_MOMENTS = 2,
    TW_SECOND_MOMENTS = 3,
} tw_quantity;

/* Descriptions of the parameters that are not frozen, in the model's order, with the types that
 * they are kept in. NULL past the end. */
TW_EXPORT const tw_tensor *tw_trainer_parameter(const tw_trainer *trainer, size_t index);
/* The same for all that tw_trainer_save_weights writes: frozen parameters and running statistics
 * too. */
TW_EXPORT const tw_tensor *tw_trainer_weight(const tw_trainer *trainer, size_t index);
/* These copy one tensor by its initializer's name, or for NULL each tw_trainer_parameter, end to
 * end. Any tw_trainer_weight can be named. bytes must be the exact size. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_get(tw_trainer *trainer, tw_quantity quantity,
                                               const char *name, void *buffer, size_t bytes);
TW_EXPORT TW_MUST_USE tw_status tw_trainer_set(tw_trainer *trainer, tw_quantity quantity,
                                               const char *name, const void *buffer, size_t bytes);

/* Trains for the epochs or steps in the options, counted from the trainer's first update. Tests
 * after each epoch, and writes the files that log-csv and save-model name, having checked first
 * that it can. If handler stops it, the model is still saved and the status is TW_CANCELLED.
 * test_data and handler may be NULL. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_fit(tw_trainer *trainer, const tw_dataset *train_data,
                                               const tw_dataset *test_data,
                                               tw_progress_handler handler, void *user_data);

/* Measures every example once, in evaluation mode. The metrics belong to the trainer and last until
 * its next call. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_evaluate(tw_trainer *trainer, const tw_dataset *data,
                                                    const tw_metrics **out_metrics);
/* The same for one batch of this rank's, which holds what a step's would. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_evaluate_batch(tw_trainer *trainer,
                                                          const tw_batch *batch,
                                                          const tw_metrics **out_metrics);

/* One forward pass in evaluation mode. The outputs, in the model's order, belong to the trainer and
 * last until its next call. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_run(tw_trainer *trainer, const tw_batch *inputs,
                                               const tw_batch **out_outputs);
/* The same for the outputs in names, which ends with NULL. Inputs that they do not need, such as
 * labels, may be left out. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_run_outputs(tw_trainer *trainer, const tw_batch *inputs,
                                                       const char *const *names,
                                                       const tw_batch **out_outputs);
/* Like tw_trainer_run, on data's arrays by name: whole, or in batches of run-batch-size. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_run_dataset(tw_trainer *trainer, const tw_dataset *data,
                                                       const tw_batch **out_outputs);

/* Writes the original model with the trained values, set for inference. An existing file is
 * replaced only by a complete one. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_save_model(tw_trainer *trainer, const char *path);

/* ---- Loaders: a data set's examples, for a loop of your own ---- */

typedef struct tw_loader tw_loader;

/* Matches the arrays to the model's inputs and the labels, with the checks of shapes and types and
 * the conversions of tw_trainer_fit. data must not change while the loader exists. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_create_loader(const tw_trainer *trainer,
                                                         const tw_dataset *data,
                                                         tw_loader **out_loader);
TW_EXPORT void tw_loader_destroy(tw_loader *loader);
TW_EXPORT int64_t tw_loader_example_count(const tw_loader *loader);
/* A batch of the examples with these numbers, which count from 0 and may come in any order. It
 * belongs to the loader and lasts until its next call. */
TW_EXPORT TW_MUST_USE tw_status tw_loader_gather(tw_loader *loader, const int64_t *examples,
                                                 int64_t count, const tw_batch **out_batch);

/* ---- Checkpoints (docs/checkpoints.md) ---- */

/* Between updates only. Writes all that an exact resume needs as a new folder, whole or not at all.
 */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_save_checkpoint(tw_trainer *trainer, const char *path);
/* Between updates only. A damaged checkpoint is TW_INVALID_DATA, another model's or optimizer's
 * TW_INVALID_ARGUMENT, and a newer format's TW_UNSUPPORTED; none of them changes anything. After
 * running out of memory or a device's failure, the trainer may be partly loaded. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_load_checkpoint(tw_trainer *trainer, const char *path);

/* Parameters, frozen or not, and running statistics, as one safetensors file. An existing file is
 * replaced only by a complete one. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_save_weights(tw_trainer *trainer, const char *path);
/* Between updates only. Converts other float types, and leaves the optimizer as it is. A missing or
 * misshapen tensor is an error that changes nothing; an extra one gets a warning. */
TW_EXPORT TW_MUST_USE tw_status tw_trainer_load_weights(tw_trainer *trainer, const char *path);

/* ---- Reports, as JSON (docs/command-line.md) ---- */

typedef struct tw_report tw_report;

/* What training the model with these options would do. Unsupported nodes are listed in the report
 * and are no failure. options may be NULL. */
TW_EXPORT TW_MUST_USE tw_status tw_report_model(tw_model *model, const tw_options *options,
                                                tw_report **out_report);
/* The providers that were found, their devices and options, and why any is unavailable. options
 * may be NULL; provider-option is the one that counts. */
TW_EXPORT TW_MUST_USE tw_status tw_report_devices(tw_context *context, const tw_options *options,
                                                  tw_report **out_report);
/* The ONNX ops that are supported, and why each of the others is refused. */
TW_EXPORT TW_MUST_USE tw_status tw_report_ops(tw_context *context, tw_report **out_report);
/* Where the trainer's steps so far have spent their time. Needs the profile option. */
TW_EXPORT TW_MUST_USE tw_status tw_report_profile(tw_trainer *trainer, tw_report **out_report);
/* Valid until the report is destroyed. */
TW_EXPORT const char *tw_report_json(const tw_report *report);
TW_EXPORT void tw_report_destroy(tw_report *report);

/* ---- Checking a provider (docs/check-provider.md) ---- */

typedef enum tw_case_state {
    TW_CASE_RUNNING = 0,
    TW_CASE_PASSED = 1,
    TW_CASE_FAILED = 2,
    TW_CASE_SKIPPED = 3,
} tw_case_state;

typedef struct tw_case_progress {
    const char *name;    /* such as "kernel/matmul/17"; the case option takes it */
    tw_case_state state; /* ignore those that you do not know */
    const char *message; /* why the case failed or was skipped; otherwise "" */
} tw_case_progress;

/* Called as each case starts and as it ends. progress lasts for the call. Returns false to stop. */
typedef bool (*tw_case_handler)(void *user_data, const tw_case_progress *progress);

/* Runs the conformance suite on one device: a provider's name or path, with an optional ":N".
 * Cases that fail are listed in the report and are no failure. If handler stops it, the status is
 * TW_CANCELLED. options and handler may be NULL; case, seed, provider-option and threads count. */
TW_EXPORT TW_MUST_USE tw_status tw_report_conformance(tw_context *context, const char *device,
                                                      const tw_options *options,
                                                      tw_case_handler handler, void *user_data,
                                                      tw_report **out_report);

#ifdef __cplusplus
}
#endif

#endif
