#include "dnn/dnn.h"

#include <cblas.h>
#include <stdio.h>

#if TW_HAS_ONEDNN
#include <oneapi/dnnl/dnnl.h>
#else
/* OpenBLAS keeps no state for a device. */
tw_code tw_dnn_create(tw_dnn **out_dnn, tw_message *out_error)
{
    (void)out_error;
    *out_dnn = NULL;
    return TW_OK;
}

void tw_dnn_destroy(tw_dnn *dnn)
{
    (void)dnn;
}
#endif

void tw_dnn_describe(tw_message *out_libraries)
{
    /* The configuration reads "OpenBLAS 0.3.21", and then the build's options. */
    char blas_version[32] = "";
    (void)sscanf(openblas_get_config(), "OpenBLAS %31s", blas_version);
#if TW_HAS_ONEDNN
    const dnnl_version_t *version = dnnl_version();
    (void)snprintf(out_libraries->text, sizeof out_libraries->text, "oneDNN %d.%d.%d, OpenBLAS %s",
                   version->major, version->minor, version->patch, blas_version);
#else
    (void)snprintf(out_libraries->text, sizeof out_libraries->text, "OpenBLAS %s", blas_version);
#endif
}

bool tw_dnn_has_fast_bf16(void)
{
#if TW_HAS_ONEDNN && defined(__x86_64__)
    /* Each of oneDNN's x86 instruction sets has the bits of those that it extends. */
    unsigned needed = dnnl_cpu_isa_avx512_core_bf16;
    return ((unsigned)dnnl_get_effective_cpu_isa() & needed) == needed;
#else
    return false;
#endif
}
