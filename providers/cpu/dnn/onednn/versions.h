/* oneDNN's C API as version 3 has it. For version 2 this file supplies the calls that changed, as
 * far as they are used here; no other file knows about versions. */
#ifndef TW_CPU_DNN_ONEDNN_VERSIONS_H
#define TW_CPU_DNN_ONEDNN_VERSIONS_H

#include <oneapi/dnnl/dnnl.h>

/* tw_format and tw_own_format are handles of memory descriptors, borrowed and owned. */
#if DNNL_VERSION_MAJOR >= 3

typedef const_dnnl_memory_desc_t tw_format;
typedef dnnl_memory_desc_t tw_own_format;

static inline dnnl_status_t tw_onednn_append_sum(dnnl_post_ops_t steps)
{
    return dnnl_post_ops_append_sum(steps, 1, 0, dnnl_data_type_undef);
}

#else

#include <stdlib.h>

typedef const dnnl_memory_desc_t *tw_format;
typedef dnnl_memory_desc_t *tw_own_format;

static inline dnnl_status_t tw_onednn_append_sum(dnnl_post_ops_t steps)
{
    return dnnl_post_ops_append_sum(steps, 1);
}

static inline dnnl_status_t tw_onednn_box(dnnl_status_t status, tw_format format,
                                          tw_own_format *out_format)
{
    if (status != dnnl_success)
        return status;
    *out_format = malloc(sizeof *format);
    if (!*out_format)
        return dnnl_out_of_memory;
    **out_format = *format;
    return dnnl_success;
}

static inline dnnl_status_t dnnl_memory_desc_create_with_strides(tw_own_format *out_format,
                                                                 int rank, const dnnl_dims_t dims,
                                                                 dnnl_data_type_t type,
                                                                 const dnnl_dims_t strides)
{
    dnnl_memory_desc_t format;
    dnnl_status_t status = dnnl_memory_desc_init_by_strides(&format, rank, dims, type, strides);
    return tw_onednn_box(status, &format, out_format);
}

static inline dnnl_status_t dnnl_memory_desc_create_with_tag(tw_own_format *out_format, int rank,
                                                             const dnnl_dims_t dims,
                                                             dnnl_data_type_t type,
                                                             dnnl_format_tag_t tag)
{
    dnnl_memory_desc_t format;
    dnnl_status_t status = dnnl_memory_desc_init_by_tag(&format, rank, dims, type, tag);
    return tw_onednn_box(status, &format, out_format);
}

static inline void dnnl_memory_desc_destroy(tw_own_format format)
{
    free(format);
}

static inline dnnl_status_t
dnnl_matmul_primitive_desc_create(dnnl_primitive_desc_t *out, dnnl_engine_t engine, tw_format a,
                                  tw_format b, tw_format bias, tw_format c,
                                  const_dnnl_primitive_attr_t attributes)
{
    dnnl_matmul_desc_t op;
    dnnl_status_t status = dnnl_matmul_desc_init(&op, a, b, bias, c);
    return status ? status : dnnl_primitive_desc_create(out, &op, attributes, engine, NULL);
}

static inline dnnl_status_t dnnl_convolution_forward_primitive_desc_create(
    dnnl_primitive_desc_t *out, dnnl_engine_t engine, dnnl_prop_kind_t purpose,
    dnnl_alg_kind_t algorithm, tw_format x, tw_format w, tw_format bias, tw_format y,
    const dnnl_dims_t strides, const dnnl_dims_t gaps, const dnnl_dims_t pads_begin,
    const dnnl_dims_t pads_end, const_dnnl_primitive_attr_t attributes)
{
    dnnl_convolution_desc_t op;
    dnnl_status_t status = dnnl_dilated_convolution_forward_desc_init(
        &op, purpose, algorithm, x, w, bias, y, strides, gaps, pads_begin, pads_end);
    return status ? status : dnnl_primitive_desc_create(out, &op, attributes, engine, NULL);
}

static inline dnnl_status_t dnnl_convolution_backward_data_primitive_desc_create(
    dnnl_primitive_desc_t *out, dnnl_engine_t engine, dnnl_alg_kind_t algorithm, tw_format dx,
    tw_format w, tw_format dy, const dnnl_dims_t strides, const dnnl_dims_t gaps,
    const dnnl_dims_t pads_begin, const dnnl_dims_t pads_end, const_dnnl_primitive_desc_t forward,
    const_dnnl_primitive_attr_t attributes)
{
    dnnl_convolution_desc_t op;
    dnnl_status_t status = dnnl_dilated_convolution_backward_data_desc_init(
        &op, algorithm, dx, w, dy, strides, gaps, pads_begin, pads_end);
    return status ? status : dnnl_primitive_desc_create(out, &op, attributes, engine, forward);
}

static inline dnnl_status_t dnnl_convolution_backward_weights_primitive_desc_create(
    dnnl_primitive_desc_t *out, dnnl_engine_t engine, dnnl_alg_kind_t algorithm, tw_format x,
    tw_format dw, tw_format dbias, tw_format dy, const dnnl_dims_t strides, const dnnl_dims_t gaps,
    const dnnl_dims_t pads_begin, const dnnl_dims_t pads_end, const_dnnl_primitive_desc_t forward,
    const_dnnl_primitive_attr_t attributes)
{
    dnnl_convolution_desc_t op;
    dnnl_status_t status = dnnl_dilated_convolution_backward_weights_desc_init(
        &op, algorithm, x, dw, dbias, dy, strides, gaps, pads_begin, pads_end);
    return status ? status : dnnl_primitive_desc_create(out, &op, attributes, engine, forward);
}

static inline dnnl_status_t dnnl_pooling_forward_primitive_desc_create(
    dnnl_primitive_desc_t *out, dnnl_engine_t engine, dnnl_prop_kind_t purpose,
    dnnl_alg_kind_t algorithm, tw_format x, tw_format y, const dnnl_dims_t strides,
    const dnnl_dims_t sizes, const dnnl_dims_t gaps, const dnnl_dims_t pads_begin,
    const dnnl_dims_t pads_end, const_dnnl_primitive_attr_t attributes)
{
    dnnl_pooling_v2_desc_t op;
    dnnl_status_t status = dnnl_pooling_v2_forward_desc_init(&op, purpose, algorithm, x, y, strides,
                                                             sizes, gaps, pads_begin, pads_end);
    return status ? status : dnnl_primitive_desc_create(out, &op, attributes, engine, NULL);
}

static inline dnnl_status_t dnnl_pooling_backward_primitive_desc_create(
    dnnl_primitive_desc_t *out, dnnl_engine_t engine, dnnl_alg_kind_t algorithm, tw_format dx,
    tw_format dy, const dnnl_dims_t strides, const dnnl_dims_t sizes, const dnnl_dims_t gaps,
    const dnnl_dims_t pads_begin, const dnnl_dims_t pads_end, const_dnnl_primitive_desc_t forward,
    const_dnnl_primitive_attr_t attributes)
{
    dnnl_pooling_v2_desc_t op;
    dnnl_status_t status = dnnl_pooling_v2_backward_desc_init(&op, algorithm, dx, dy, strides,
                                                              sizes, gaps, pads_begin, pads_end);
    return status ? status : dnnl_primitive_desc_create(out, &op, attributes, engine, forward);
}

#endif

#endif
