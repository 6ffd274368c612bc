#include "core/train/token_data.h"

#include <inttypes.h>

#include "core/base/scalar.h"
#include "core/base/text.h"
#include "core/step/decoder.h"

typedef struct cutter {
    const tw_trainer *trainer;
    const tw_dataset *given;
    tw_decoder decoder;
    tw_tokens tokens;
    int64_t window_count;

    tw_data_file *file;       /* of the new data set; its arena holds all that is made here */
    tw_text labelled, filled; /* for the notice */
    bool has_past;
} cutter;

static tw_status add_array(cutter *self, tw_array array)
{
    tw_array *added;
    TW_TRY(tw_data_file_add_array(self->file, array.name, &added));
    *added = array;
    added->elements = (tw_bytes){.start = array.elements.start};
    return NULL;
}

static bool is_given(const cutter *self, const char *name)
{
    return tw_dataset_find(self->given, name) != NULL;
}

static tw_status add_windows(cutter *self, const char *name, int64_t shift)
{
    return add_array(self, tw_tokens_windows(&self->tokens, name, shift, self->window_count,
                                             self->decoder.length));
}

/* ---- Labels ---- */

/* The name of the term's label if that is to be the next tokens, or else NULL. */
static const char *next_token_label(const cutter *self, const tw_loss_term *term)
{
    size_t input_count = self->trainer->model->inputs.count;
    if (!tw_loss_has_classes(term->kind) || term->label < input_count)
        return NULL;
    const char *name = self->trainer->state.objective.labels.items[term->label - input_count].name;
    return is_given(self, name) ? NULL : name;
}

static tw_status count_windows(cutter *self)
{
    const tw_objective *objective = &self->trainer->state.objective;
    bool needs_next = false;
    for (size_t i = 0; i < objective->terms.count; i++)
        needs_next |= next_token_label(self, &objective->terms.items[i]) != NULL;

    self->window_count = (self->tokens.count - needs_next) / self->decoder.length;
    if (self->window_count > 0)
        return NULL;
    return tw_fail(TW_INVALID_DATA,
                   "%s: found %" PRId64 " tokens, expected at least a window of %" PRId64
                   "%s; give more text, or a smaller --sequence-length",
                   self->tokens.path, self->tokens.count, self->decoder.length,
                   needs_next ? " and one more for its last label" : "");
}

static tw_status add_labels(cutter *self)
{
    const tw_objective *objective = &self->trainer->state.objective;
    for (size_t i = 0; i < objective->terms.count; i++) {
        const char *name = next_token_label(self, &objective->terms.items[i]);
        if (!name || tw_map_find_name(&self->file->arrays_by_name, name))
            continue;
        tw_text_append(&self->labelled, "; the attached loss gets the next tokens as '%s'", name);
        TW_TRY(add_windows(self, name, 1));
    }
    return NULL;
}

/* ---- The model's inputs ---- */

static void note_filling(cutter *self, const tw_tensor *input, tw_decoder_role role)
{
    static const char *const fillings[] = {
        [TW_DECODER_MASK] = "ones",
        [TW_DECODER_POSITIONS] = "a range from 0",
        [TW_DECODER_TOKEN_TYPES] = "zeros",
        [TW_DECODER_CACHE_SWITCH] = "false",
    };
    if (role != TW_DECODER_PAST)
        tw_text_append(&self->filled, "; '%s' gets %s", input->name, fillings[role]);
    else if (!self->has_past)
        tw_text_append(&self->filled, "; the past is empty");
    self->has_past |= role == TW_DECODER_PAST;
}

static tw_status find_only_example(const tw_array *array, int64_t example, tw_arena *scratch,
                                   const void **out_elements)
{
    (void)example;
    (void)scratch;
    *out_elements = array->index;
    return NULL;
}

/* An input that is the same in every example. */
static tw_status add_filling(cutter *self, const tw_tensor *input, tw_decoder_role role)
{
    tw_tensor sized;
    TW_TRY(tw_decoder_size_input(&self->decoder, input, &sized));
    sized.shape.dims[0] = self->window_count;
    if (sized.dtype == TW_NO_DTYPE || !tw_shape_is_valid(sized.shape))
        return tw_fail(TW_INVALID_MODEL, "%s: cannot fill the input '%s', which is %s %s",
                       self->trainer->model->source, input->name, tw_dtype_name(input->dtype),
                       tw_shape_format(input->shape).text);

    int64_t count = tw_shape_count_between(sized.shape, 1, sized.shape.rank);
    void *example =
        tw_arena_allocate(&self->file->arena, (size_t)count, tw_dtype_size(sized.dtype));
    if (!example)
        return tw_out_of_memory();
    for (int64_t i = 0; i < count; i++) {
        int64_t value = role == TW_DECODER_POSITIONS ? i : role == TW_DECODER_MASK;
        tw_store_real(sized.dtype, example, i, (double)value);
    }

    note_filling(self, input, role);
    return add_array(self, (tw_array){.name = input->name,
                                      .path = self->tokens.path,
                                      .dtype = sized.dtype,
                                      .shape = sized.shape,
                                      .find_example = find_only_example,
                                      .index = example});
}

static tw_status add_input(cutter *self, const tw_tensor *input)
{
    tw_decoder_role role = tw_decoder_role_of(&self->decoder, input);
    if (role == TW_DECODER_TOKENS && is_given(self, input->name))
        return tw_fail(TW_INVALID_DATA, "both %s and %s give the input '%s'; leave one out",
                       self->tokens.path, tw_dataset_find(self->given, input->name)->path,
                       input->name);
    if (role == TW_DECODER_UNKNOWN || is_given(self, input->name))
        return NULL;
    if (role == TW_DECODER_LABELS)
        tw_text_append(&self->labelled,
                       "; the model's '%s' gets the same tokens, for its own loss to shift",
                       input->name);
    bool takes_tokens = role == TW_DECODER_TOKENS || role == TW_DECODER_LABELS;
    return takes_tokens ? add_windows(self, input->name, 0) : add_filling(self, input, role);
}

/* ---- The whole data set ---- */

static tw_status check_against_embedding(cutter *self)
{
    const tw_tensor *embedding;
    TW_TRY(tw_decoder_find_embedding(&self->decoder, &self->file->arena, &embedding));
    if (!embedding)
        return NULL;
    const char *name = tw_arena_format(&self->file->arena, "the embedding '%s'", embedding->name);
    if (!name)
        return tw_out_of_memory();
    return tw_tokens_check_range(&self->tokens, embedding->shape.dims[0], name);
}

static tw_status add_arrays(cutter *self)
{
    const tw_model *model = self->trainer->model;
    for (size_t i = 0; i < model->inputs.count; i++)
        TW_TRY(add_input(self, &model->inputs.items[i]));
    TW_TRY(add_labels(self));

    const tw_array *array;
    for (size_t i = 0; (array = tw_dataset_at(self->given, i)); i++)
        if (!array->is_token_file)
            TW_TRY(add_array(self, *array));
    return NULL;
}

static tw_status open_tokens(const tw_trainer *trainer, const tw_dataset *data,
                             tw_tokens *out_tokens)
{
    tw_dtype dtype = trainer->settings->token_type == TW_TOKENS_U32 ? TW_U32 : TW_U16;
    return tw_tokens_open(tw_dataset_token_file(data), dtype, out_tokens);
}

static tw_status cut(cutter *self)
{
    const tw_settings *settings = self->trainer->settings;
    tw_context *context = self->trainer->arena.context;
    TW_TRY(tw_decoder_describe(self->trainer->model, settings->sequence_length, &self->decoder));
    TW_TRY(open_tokens(self->trainer, self->given, &self->tokens));
    tw_tokens_warn_of_halves(context, &self->tokens);
    TW_TRY(count_windows(self));
    TW_TRY(check_against_embedding(self));

    self->labelled.arena = &self->file->arena;
    self->filled.arena = &self->file->arena;
    TW_TRY(add_arrays(self));
    if (self->labelled.failed || self->filled.failed)
        return tw_out_of_memory();
    tw_log(context, TW_LOG_NOTICE, "%s: %" PRId64 " windows of %" PRId64 " tokens feed '%s'%s%s",
           self->tokens.path, self->window_count, self->decoder.length, self->decoder.tokens->name,
           tw_text_get(&self->labelled), tw_text_get(&self->filled));
    return NULL;
}

tw_status tw_token_data_create(const tw_trainer *trainer, const tw_dataset *data,
                               tw_dataset **out_windows)
{
    cutter self = {.trainer = trainer, .given = data};
    TW_TRY(tw_dataset_derive(trainer->arena.context, data, out_windows, &self.file));
    tw_status status = cut(&self);
    if (status) {
        tw_dataset_destroy(*out_windows);
        *out_windows = NULL;
    }
    return status;
}

tw_status tw_token_data_check_classes(const tw_trainer *trainer, const tw_dataset *data,
                                      int64_t class_count)
{
    tw_tokens tokens;
    TW_TRY(open_tokens(trainer, data, &tokens));
    return tw_tokens_check_range(&tokens, class_count, "the model's classes");
}
