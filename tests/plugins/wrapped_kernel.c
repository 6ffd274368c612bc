#include "tests/plugins/wrapped_kernel.h"

#include <stdlib.h>
#include <string.h>

struct tw_kernel {
    tw_kernel *inner;
    size_t input_count, output_count, inner_scratch, launches;
    tw_layout layouts[];
};

tw_suite suite;
static tw_provider cpu;
static const tw_kernel_def *inner;
static fault current;
static void *inner_scratch;

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    size_t count = node->input_count + node->output_count;
    tw_kernel *kernel = calloc(1, sizeof *kernel + count * sizeof(tw_layout));
    ck_assert_ptr_nonnull(kernel);
    kernel->input_count = node->input_count;
    kernel->output_count = node->output_count;
    memcpy(kernel->layouts, node->inputs, node->input_count * sizeof(tw_layout));
    memcpy(kernel->layouts + node->input_count, node->outputs,
           node->output_count * sizeof(tw_layout));
    if (current.misread)
        current.misread(kernel->layouts, count);

    tw_node_view view = *node;
    view.inputs = kernel->layouts;
    view.outputs = kernel->layouts + node->input_count;
    ck_assert_int_eq(
        inner->prepare(device, &view, &kernel->inner, &kernel->inner_scratch, out_error), TW_OK);
    *out_scratch_bytes = kernel->inner_scratch + EXTRA_SCRATCH;
    *out_kernel = kernel;
    return TW_OK;
}

void launch_rightly(const call *c)
{
    tw_message error;
    ck_assert_int_eq(
        inner->launch(c->inner, (void *const *)c->operands, inner_scratch, NULL, &error), TW_OK);
}

static tw_code launch(tw_kernel *kernel, void *const *operands, void *scratch, tw_stream *stream,
                      tw_message *out_error)
{
    (void)stream, (void)out_error;
    inner_scratch = scratch;
    call c = {kernel->inner,           kernel->layouts,
              kernel->input_count,     kernel->output_count,
              (char *const *)operands, (uint8_t *)scratch + kernel->inner_scratch,
              kernel->launches++};
    (current.launch ? current.launch : launch_rightly)(&c);
    return TW_OK;
}

static void release(tw_kernel *kernel)
{
    inner->release(kernel->inner);
    free(kernel);
}

tw_target *target(void)
{
    return suite.subject.targets.items[0];
}

static bool supports_wide_terms(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    *out_reason = (tw_message){"the terms are narrow"};
    return node->inputs[0].dtype == node->outputs[0].dtype &&
           inner->supports(device, node, out_reason);
}

void install(fault chosen, bool keeps_sound_kernel)
{
    static tw_kernel_def wrapper;
    static const tw_kernel_def *list[2];
    current = chosen;
    inner = NULL;
    /* The CPU has no wide sum, but its reduce is one for terms that are wide already. */
    const tw_op *sound_op = chosen.op == &tw_op_wide_sum ? &tw_op_reduce : chosen.op;
    for (size_t i = 0; i < cpu.kernel_count && !inner; i++)
        if (tw_kernel_is_for(cpu.kernels[i], sound_op))
            inner = cpu.kernels[i];
    ck_assert_msg(inner, "the CPU has no %s", chosen.op->name);

    wrapper =
        (tw_kernel_def){sizeof wrapper, chosen.op->name, inner->supports, prepare, launch, release};
    if (sound_op != chosen.op)
        wrapper.supports = supports_wide_terms;
    if (chosen.supports)
        wrapper.supports = chosen.supports;
    list[0] = inner;
    list[1] = &wrapper;
    target()->provider.kernels = keeps_sound_kernel ? list : list + 1;
    target()->provider.kernel_count = keeps_sound_kernel ? 2 : 1;
}

void open_cpu(void)
{
    suite = (tw_suite){.context = tw_test_context(), .arena.context = tw_test_context()};
    tw_device_request request = {.list = "cpu", .strict = true};
    TW_ASSERT_OK(tw_devices_open(&suite.subject, suite.context, &request));
    cpu = target()->provider;
}

tw_recipes recipes_of(const tw_op *op)
{
    tw_recipes recipes;
    TW_ASSERT_OK(tw_list_recipes(op, tw_test_arena(), &recipes));
    return recipes;
}

bool is_quick(const tw_recipe *recipe)
{
    return recipe->extent < TW_EXTENT_BLOCKS;
}

bool is_kernel(const tw_op *op)
{
    return op->level == TW_PRIMITIVE || op->level == TW_COMPOSITE;
}
