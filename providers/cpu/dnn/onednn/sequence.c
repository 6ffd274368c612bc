#include "dnn/onednn/sequence.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "dnn/strides.h"
#include "scratch.h"

/* The longest sequence has two primitives, and a reorder for each operand. Every step may have a
 * scratchpad, and every operand a second format. */
#define MAX_STEPS (2 + TW_DNN_MAX_OPERANDS)
#define MAX_ARGUMENTS (TW_MAX_BINDINGS + 1)
#define MAX_BUFFERS (MAX_STEPS * MAX_ARGUMENTS)
#define MAX_FORMATS (2 * TW_DNN_MAX_OPERANDS)

#define IN_SCRATCH (-1)

typedef struct buffer {
    dnnl_memory_t memory;
    int operand;   /* or IN_SCRATCH */
    size_t offset; /* in scratch */
} buffer;

typedef struct step {
    dnnl_primitive_desc_t descriptor;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[MAX_ARGUMENTS];
    int argument_count;
} step;

struct tw_sequence {
    const tw_dnn *dnn;
    dnnl_status_t status;
    int output;
    size_t scratch_bytes;
    dnnl_memory_t workspace;
    int step_count, buffer_count, format_count;
    step steps[MAX_STEPS];
    buffer buffers[MAX_BUFFERS];
    tw_own_format formats[MAX_FORMATS];
};

/* ---- Building ---- */

dnnl_status_t tw_sequence_status(const tw_sequence *sequence)
{
    return sequence->status;
}

static dnnl_data_type_t data_type(const tw_layout *layout)
{
    return layout->dtype == TW_BF16 ? dnnl_bf16 : dnnl_f32;
}

static tw_format keep_format(tw_sequence *sequence, tw_own_format format)
{
    if (sequence->status != dnnl_success)
        return NULL;
    sequence->formats[sequence->format_count++] = format;
    return format;
}

tw_format tw_sequence_format(tw_sequence *sequence, const tw_layout *layout)
{
    tw_own_format format = NULL;
    if (sequence->status == dnnl_success)
        sequence->status = dnnl_memory_desc_create_with_strides(&format, layout->rank, layout->dims,
                                                                data_type(layout), layout->strides);
    return keep_format(sequence, format);
}

tw_format tw_sequence_open_format(tw_sequence *sequence, const tw_layout *layout)
{
    tw_own_format format = NULL;
    if (sequence->status == dnnl_success)
        sequence->status = dnnl_memory_desc_create_with_tag(&format, layout->rank, layout->dims,
                                                            data_type(layout), dnnl_format_tag_any);
    return keep_format(sequence, format);
}

static dnnl_memory_t add_buffer(tw_sequence *sequence, tw_format format, int operand)
{
    buffer added = {.operand = operand};
    if (sequence->status == dnnl_success)
        sequence->status =
            dnnl_memory_create(&added.memory, format, sequence->dnn->engine, DNNL_MEMORY_NONE);
    if (sequence->status != dnnl_success)
        return NULL;

    if (operand == IN_SCRATCH)
        added.offset =
            tw_scratch_reserve(&sequence->scratch_bytes, dnnl_memory_desc_get_size(format));
    sequence->buffers[sequence->buffer_count++] = added;
    return added.memory;
}

static tw_format wanted_format(const step *of, int argument)
{
    return dnnl_primitive_desc_query_md(of->descriptor, dnnl_query_exec_arg_md, argument);
}

static void bind(step *to, int argument, dnnl_memory_t memory)
{
    to->arguments[to->argument_count++] = (dnnl_exec_arg_t){argument, memory};
}

/* Takes over the step's descriptor even after a failure. */
static void add_step(tw_sequence *sequence, step added)
{
    tw_format scratchpad = wanted_format(&added, DNNL_ARG_SCRATCHPAD);
    if (scratchpad && dnnl_memory_desc_get_size(scratchpad) > 0)
        bind(&added, DNNL_ARG_SCRATCHPAD, add_buffer(sequence, scratchpad, IN_SCRATCH));
    if (sequence->status == dnnl_success)
        sequence->status = dnnl_primitive_create(&added.primitive, added.descriptor);
    sequence->steps[sequence->step_count++] = added;
}

static void add_reorder(tw_sequence *sequence, dnnl_memory_t source, dnnl_memory_t target)
{
    if (sequence->status != dnnl_success)
        return;
    tw_format from = NULL, to = NULL;
    dnnl_memory_get_memory_desc(source, &from);
    dnnl_memory_get_memory_desc(target, &to);

    step reorder = {0};
    dnnl_engine_t engine = sequence->dnn->engine;
    sequence->status = dnnl_reorder_primitive_desc_create(&reorder.descriptor, from, engine, to,
                                                          engine, sequence->dnn->attributes);
    if (sequence->status != dnnl_success)
        return;
    bind(&reorder, DNNL_ARG_FROM, source);
    bind(&reorder, DNNL_ARG_TO, target);
    add_step(sequence, reorder);
}

/* Reference implementations and "simple" ones are scalar loops, slower than the general methods. */
static bool is_slow(const_dnnl_primitive_desc_t descriptor)
{
    const char *name = "";
    dnnl_primitive_desc_query(descriptor, dnnl_query_impl_info_str, 0, (void *)&name);
#ifndef __x86_64__
    /* Whatever the name says, only x86 has generated code for this GEMM. */
    if (strcmp(name, "gemm:jit") == 0)
        return true;
#endif
    return strstr(name, "ref") || strstr(name, "simple");
}

static dnnl_memory_t private_buffer(tw_sequence *sequence, tw_format format, int kind)
{
    if (kind != TW_WORKSPACE)
        return add_buffer(sequence, format, IN_SCRATCH);
    if (!sequence->workspace)
        sequence->workspace = add_buffer(sequence, format, IN_SCRATCH);
    return sequence->workspace;
}

dnnl_status_t tw_sequence_add(tw_sequence *sequence, dnnl_primitive_desc_t descriptor,
                              tw_bindings bindings)
{
    if (sequence->status == dnnl_success && is_slow(descriptor))
        sequence->status = dnnl_unimplemented;

    step added = {.descriptor = descriptor};
    dnnl_memory_t result = NULL, output = NULL;
    for (int i = 0; i < TW_MAX_BINDINGS && bindings.items[i].argument != 0; i++) {
        tw_binding binding = bindings.items[i];
        tw_format wanted = wanted_format(&added, binding.argument);
        if (binding.operand < 0) {
            bind(&added, binding.argument, private_buffer(sequence, wanted, binding.operand));
            continue;
        }
        if (dnnl_memory_desc_equal(wanted, binding.format)) {
            bind(&added, binding.argument, add_buffer(sequence, wanted, binding.operand));
            continue;
        }
        dnnl_memory_t operand = add_buffer(sequence, binding.format, binding.operand);
        dnnl_memory_t reordered = add_buffer(sequence, wanted, IN_SCRATCH);
        bind(&added, binding.argument, reordered);
        if (binding.operand == sequence->output) {
            result = reordered;
            output = operand;
        } else {
            add_reorder(sequence, operand, reordered);
        }
    }
    add_step(sequence, added);
    if (output)
        add_reorder(sequence, result, output);
    return sequence->status;
}

/* ---- The entries of a method ---- */

void tw_sequence_release(void *state)
{
    tw_sequence *sequence = state;
    for (int i = 0; i < sequence->step_count; i++) {
        if (sequence->steps[i].primitive)
            dnnl_primitive_destroy(sequence->steps[i].primitive);
        dnnl_primitive_desc_destroy(sequence->steps[i].descriptor);
    }
    for (int i = 0; i < sequence->buffer_count; i++)
        dnnl_memory_destroy(sequence->buffers[i].memory);
    for (int i = 0; i < sequence->format_count; i++)
        dnnl_memory_desc_destroy(sequence->formats[i]);
    free(sequence);
}

/* oneDNN's generated code counts in int within one matrix or image. */
static bool fits_int(const tw_problem *problem)
{
    for (int i = 0; i <= problem->output; i++) {
        tw_layout part = problem->operands[i];
        int outer_axes = problem->op == TW_DNN_MATMUL ? part.rank - 2 : i == problem->w ? 0 : 1;
        for (int axis = 0; axis < outer_axes; axis++) {
            if (part.dims[axis] > INT32_MAX)
                return false;
            part.dims[axis] = 1;
        }
        if (tw_span(&part) > INT32_MAX)
            return false;
    }
    return true;
}

tw_code tw_sequence_prepare(const tw_device *device, const tw_problem *problem,
                            tw_sequence_builder *const *builders, void **out_state,
                            size_t *out_scratch_bytes, tw_message *out_error)
{
    tw_dtype dtype = tw_problem_dtype(problem);
    if ((dtype != TW_F32 && dtype != TW_BF16) || !fits_int(problem))
        return TW_UNSUPPORTED;

    tw_code code = TW_UNSUPPORTED;
    for (; *builders && code == TW_UNSUPPORTED; builders++) {
        tw_sequence *sequence = calloc(1, sizeof *sequence);
        if (!sequence)
            return tw_onednn_check(dnnl_out_of_memory, out_error);
        sequence->dnn = device->dnn;
        sequence->output = problem->output;
        code = tw_onednn_check((*builders)(sequence, device->dnn, problem), out_error);
        if (code == TW_OK) {
            *out_state = sequence;
            *out_scratch_bytes = sequence->scratch_bytes;
        } else {
            tw_sequence_release(sequence);
        }
    }
    return code;
}

tw_code tw_sequence_run(const tw_problem *problem, void *state, void *const *operands,
                        void *scratch, tw_message *out_error)
{
    if (problem->threads > 1 && omp_in_parallel())
        return tw_cpu_fail(out_error, TW_INVALID_ARGUMENT,
                           "a kernel prepared for %d threads cannot run inside an OpenMP parallel "
                           "region; call from outside it, or set threads to 1",
                           problem->threads);

    const tw_sequence *sequence = state;
    dnnl_stream_t stream = sequence->dnn->stream;
    dnnl_status_t status = dnnl_success;
    for (int i = 0; i < sequence->buffer_count && status == dnnl_success; i++) {
        const buffer *next = &sequence->buffers[i];
        void *address =
            next->operand == IN_SCRATCH ? (char *)scratch + next->offset : operands[next->operand];
        status = dnnl_memory_set_data_handle(next->memory, address);
    }
    for (int i = 0; i < sequence->step_count && status == dnnl_success; i++) {
        const step *next = &sequence->steps[i];
        status =
            dnnl_primitive_execute(next->primitive, stream, next->argument_count, next->arguments);
    }
    if (status == dnnl_success)
        status = dnnl_stream_wait(stream);
    return tw_onednn_check(status, out_error);
}
