#include "kernels.h"

#include <stdlib.h>
#include <string.h>

#include "walk.h"

const tw_layout *tw_cpu_operand(const tw_node_view *node, size_t index)
{
    return index < node->input_count ? &node->inputs[index]
                                     : &node->outputs[index - node->input_count];
}

bool tw_cpu_supports_any(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    (void)device;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        tw_dtype dtype = tw_cpu_operand(node, i)->dtype;
        if (tw_dtype_size(dtype) == 0)
            return tw_cpu_decline(out_reason, "element type %d is unknown", (int)dtype);
    }
    return true;
}

bool tw_cpu_supports_f32(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        tw_dtype dtype = tw_cpu_operand(node, i)->dtype;
        if (tw_dtype_is_float(dtype) && dtype != TW_F32)
            return tw_cpu_decline(out_reason, "%s takes no float but f32", node->op);
    }
    return tw_cpu_supports_any(device, node, out_reason);
}

bool tw_cpu_supports_up_to_f32(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        if (tw_cpu_operand(node, i)->dtype == TW_F64)
            return tw_cpu_decline(out_reason, "%s takes no f64", node->op);
    }
    return tw_cpu_supports_any(device, node, out_reason);
}

static bool is_all_dense(const tw_node_view *node, tw_message *out_reason)
{
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        if (!tw_cpu_is_dense(tw_cpu_operand(node, i)))
            return tw_cpu_decline(out_reason, "operand %zu of %s is not dense", i, node->op);
    }
    return true;
}

bool tw_cpu_supports_dense_f32(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    return is_all_dense(node, out_reason) && tw_cpu_supports_f32(device, node, out_reason);
}

bool tw_cpu_supports_dense_up_to_f32(tw_device *device, const tw_node_view *node,
                                     tw_message *out_reason)
{
    return is_all_dense(node, out_reason) && tw_cpu_supports_up_to_f32(device, node, out_reason);
}

tw_code tw_cpu_keep(const void *plan, size_t size, tw_kernel **out_kernel, tw_message *out_error)
{
    *out_kernel = malloc(size);
    if (!*out_kernel)
        return tw_cpu_out_of_memory(out_error);
    memcpy(*out_kernel, plan, size);
    return TW_OK;
}

tw_code tw_cpu_out_of_memory(tw_message *out_error)
{
    return tw_cpu_fail(out_error, TW_OUT_OF_MEMORY, "out of memory for a CPU kernel");
}

void tw_cpu_release(tw_kernel *kernel)
{
    free(kernel);
}

tw_code tw_cpu_launch(tw_kernel *kernel, void *const *operands, void *scratch, tw_stream *stream,
                      tw_message *out_error)
{
    (void)stream, (void)out_error;
    const tw_cpu_pass *passes = ((const tw_cpu_schedule *)kernel)->passes;
    for (int i = 0; i < TW_CPU_MAX_PASSES; i++) {
        if (passes[i].worker)
            tw_cpu_work_run(passes[i].work, passes[i].worker, kernel, operands, scratch);
    }
    return TW_OK;
}
