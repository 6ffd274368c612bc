/* The ways of computing convolution and pooling, and the layouts that they take. */
#include "dnn/window_methods.h"

#include "dnn/dnn.h"
#include "dnn/strides.h"

const tw_method *const tw_conv_methods[] = {
#if TW_HAS_ONEDNN
    &tw_onednn_bf16_conv,
#endif
    &tw_winograd_conv,    &tw_winograd_weight_gradient,
#if TW_HAS_ONEDNN
    &tw_onednn_conv,
#endif
    &tw_general_conv,     NULL,
};

const tw_method *const tw_pool_methods[] = {
    &tw_banded_max_pool_gradient,
#if TW_HAS_ONEDNN
    &tw_onednn_pool,
#endif
    &tw_general_pool,
    NULL,
};

/* Only oneDNN works on channels-last data where it lies. */
bool tw_window_operand_is_supported(const tw_layout *layout, tw_message *out_reason)
{
    if (tw_cpu_is_dense(layout))
        return true;
    if (!TW_HAS_ONEDNN || layout->dtype == TW_F64)
        return tw_cpu_decline(out_reason, "an operand is not dense");
    return tw_is_channels_last(layout) ||
           tw_cpu_decline(out_reason, "an operand is neither dense nor channels-last");
}

bool tw_dnn_prefers_channels_last(tw_device *device, const tw_node_view *node)
{
    (void)device;
    return TW_HAS_ONEDNN && node->outputs[0].dtype != TW_F64;
}
