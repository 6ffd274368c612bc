#include "kernels.h"

#include <stdlib.h>
#include <string.h>

bool tw_cpu_supports_any(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    (void)device;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        tw_dtype dtype = i < node->input_count ? node->inputs[i].dtype
                                               : node->outputs[i - node->input_count].dtype;
        if (tw_dtype_size(dtype) == 0)
            return tw_cpu_decline(out_reason, "element type %d is unknown", (int)dtype);
    }
    return true;
}

tw_code tw_cpu_keep(const void *plan, size_t size, tw_kernel **out_kernel, tw_message *out_error)
{
    *out_kernel = malloc(size);
    if (!*out_kernel)
        return tw_cpu_fail(out_error, TW_OUT_OF_MEMORY, "out of memory for a CPU kernel");
    memcpy(*out_kernel, plan, size);
    return TW_OK;
}

void tw_cpu_release(tw_kernel *kernel)
{
    free(kernel);
}
