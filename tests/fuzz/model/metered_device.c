#include "tests/fuzz/model/metered_device.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/device/reference.h"
#include "ops/registry.h"
#include "tests/fuzz/fuzz.h"

#define MOST_OPERATIONS 200000

struct tw_kernel {
    tw_kernel *inner;
    double operations;
};

static double operations_left;

static const tw_kernel_def *evaluator(void)
{
    return tw_reference_provider.kernels[0];
}

static double count_operations(const tw_node_view *node)
{
    const tw_op *op = tw_op_find(node->op);
    double operations = op->inner_operations ? op->inner_operations(node) : 0;
    for (size_t i = 0; i < node->input_count; i++)
        operations += (double)tw_layout_count(&node->inputs[i]);
    for (size_t i = 0; i < node->output_count; i++)
        operations += (double)tw_layout_count(&node->outputs[i]);
    return operations;
}

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    return evaluator()->supports(device, node, out_reason);
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    tw_kernel *kernel = malloc(sizeof *kernel);
    TW_FUZZ_CHECK(kernel);
    kernel->operations = count_operations(node);
    tw_code code = evaluator()->prepare(device, node, &kernel->inner, out_scratch_bytes, out_error);
    TW_FUZZ_CHECK(code == TW_OK);
    *out_kernel = kernel;
    return TW_OK;
}

static tw_code launch(tw_kernel *kernel, void *const *operands, void *scratch, tw_stream *stream,
                      tw_message *out_error)
{
    operations_left -= kernel->operations;
    if (operations_left >= 0)
        return evaluator()->launch(kernel->inner, operands, scratch, stream, out_error);
    snprintf(out_error->text, sizeof out_error->text, "it has done its share of work");
    return TW_DEVICE_ERROR;
}

static void release(tw_kernel *kernel)
{
    evaluator()->release(kernel->inner);
    free(kernel);
}

void tw_fuzz_meter_device(tw_target *target)
{
    static const tw_kernel_def metered = {
        .struct_size = sizeof(tw_kernel_def),
        .supports = supports,
        .prepare = prepare,
        .launch = launch,
        .release = release,
    };
    static const tw_kernel_def *const kernels[] = {&metered};
    target->provider.kernels = kernels;
    operations_left = MOST_OPERATIONS;
}
