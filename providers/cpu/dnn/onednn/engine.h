/* What a device holds of oneDNN. */
#ifndef TW_CPU_DNN_ONEDNN_ENGINE_H
#define TW_CPU_DNN_ONEDNN_ENGINE_H

#include <oneapi/dnnl/dnnl.h>

#include "dnn/dnn.h"

struct tw_dnn {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_attr_t attributes; /* for every primitive: its scratchpad is the caller's */
};

/* Gives TW_OK for dnnl_success, and TW_UNSUPPORTED where oneDNN declines a problem. */
tw_code tw_onednn_check(dnnl_status_t status, tw_message *out_error);

#endif
