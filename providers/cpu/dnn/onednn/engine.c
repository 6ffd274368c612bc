#include "dnn/onednn/engine.h"

#include <oneapi/dnnl/dnnl_debug.h>
#include <stdlib.h>

tw_code tw_onednn_check(dnnl_status_t status, tw_message *out_error)
{
    switch (status) {
    case dnnl_success:
        return TW_OK;
    case dnnl_out_of_memory:
        return tw_cpu_fail(out_error, TW_OUT_OF_MEMORY, "oneDNN is out of memory");
    case dnnl_unimplemented:
    case dnnl_invalid_arguments:
        return tw_cpu_fail(out_error, TW_UNSUPPORTED, "oneDNN declined: %s",
                           dnnl_status2str(status));
    default:
        return tw_cpu_fail(out_error, TW_DEVICE_ERROR, "oneDNN failed: %s",
                           dnnl_status2str(status));
    }
}

static dnnl_status_t start_engine(tw_dnn *dnn)
{
    dnnl_status_t status = dnnl_engine_create(&dnn->engine, dnnl_cpu, 0);
    if (status == dnnl_success)
        status = dnnl_stream_create(&dnn->stream, dnn->engine, dnnl_stream_in_order);
    if (status == dnnl_success)
        status = dnnl_primitive_attr_create(&dnn->attributes);
    if (status != dnnl_success)
        return status;
    return dnnl_primitive_attr_set_scratchpad_mode(dnn->attributes, dnnl_scratchpad_mode_user);
}

tw_code tw_dnn_create(tw_dnn **out_dnn, tw_message *out_error)
{
    *out_dnn = NULL;
    tw_dnn *dnn = calloc(1, sizeof *dnn);
    tw_code code = tw_onednn_check(dnn ? start_engine(dnn) : dnnl_out_of_memory, out_error);
    if (code == TW_OK)
        *out_dnn = dnn;
    else
        tw_dnn_destroy(dnn);
    return code;
}

void tw_dnn_destroy(tw_dnn *dnn)
{
    if (!dnn)
        return;
    if (dnn->attributes)
        dnnl_primitive_attr_destroy(dnn->attributes);
    if (dnn->stream)
        dnnl_stream_destroy(dnn->stream);
    if (dnn->engine)
        dnnl_engine_destroy(dnn->engine);
    free(dnn);
}
