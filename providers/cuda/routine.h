/* Every prepared kernel of this provider is a routine: a list of GPU launches and library calls
 * over the node's operands and scratch. An op describes its routine to a builder, once. */
#ifndef TW_CUDA_ROUTINE_H
#define TW_CUDA_ROUTINE_H

#include "device.h"

/* An address that is not known until a launch. A zeroed place stands for a null pointer. */
typedef struct tw_cuda_place {
    enum {
        TW_CUDA_NOWHERE,
        TW_CUDA_OPERAND,
        TW_CUDA_SCRATCH
    } base;
    int32_t operand; /* counting the inputs and then the outputs */
    int64_t offset;  /* in bytes */
} tw_cuda_place;

typedef struct tw_cuda_tensor {
    tw_cuda_place place;
    tw_layout layout;
} tw_cuda_tensor;

static inline bool tw_cuda_is_somewhere(tw_cuda_tensor tensor)
{
    return tensor.place.base != TW_CUDA_NOWHERE;
}

/* A builder remembers its first failure and ignores what is added afterwards, so the functions
 * that take one return no code. */
typedef struct tw_cuda_builder {
    tw_device *device;
    const tw_node_view *node;
    tw_code code;
    tw_message *error;
    tw_kernel *routine;
    size_t scratch_in_use;
    size_t scratch_bytes; /* the most that has been in use at once */
    /* Unless these are nowhere, a step that is added is skipped whenever they have one address. */
    tw_cuda_place skip_if_equal[2];
} tw_cuda_builder;

/* Keeps code as the builder's failure, unless it is TW_OK, and tells whether all is still well. The
 * cause must be in builder->error. Make no call that writes there after a failure. */
bool tw_cuda_keep_code(tw_cuda_builder *builder, tw_code code);

/* ---- Operands and scratch ---- */

/* An optional operand that the node lacks is nowhere, with a zeroed layout. */
tw_cuda_tensor tw_cuda_input(const tw_cuda_builder *builder, size_t index);
tw_cuda_tensor tw_cuda_output(const tw_cuda_builder *builder, size_t index);

/* Both are aligned to TW_DEVICE_ALIGNMENT. The tensor is dense and row-major. */
tw_cuda_place tw_cuda_reserve(tw_cuda_builder *builder, size_t bytes);
tw_cuda_tensor tw_cuda_temporary(tw_cuda_builder *builder, tw_dtype dtype, int rank,
                                 const int64_t *dims);

/* What was reserved since the mark may serve again, for the steps that are added from now on. */
size_t tw_cuda_scratch_mark(const tw_cuda_builder *builder);
void tw_cuda_reuse_scratch(tw_cuda_builder *builder, size_t mark);

/* A power of two that divides the place's address in every launch, up to TW_DEVICE_ALIGNMENT. */
size_t tw_cuda_alignment(const tw_cuda_builder *builder, tw_cuda_place place);

/* ---- GPU launches ---- */

/* The function's parameters are a pointer for each place and then, if there is one, the struct of
 * arguments. A grid with no blocks is left out. All of this is copied. */
typedef struct tw_cuda_launch {
    const char *file; /* in kernels/, such as "softmax.cu" */
    /* Source text that precedes the file, such as "typedef bf16 T;" or a generated function. It
     * follows common.cuh. Each distinct text is compiled anew, so it never holds a size. */
    const char *preface;
    const char *function;
    unsigned grid[3], block[3]; /* a 0 after the first stands for 1 */

    const tw_cuda_place *places;
    size_t place_count;
    /* If not 0, the pointers are passed as one array of this many, padded with nulls. */
    size_t pointer_array_length;
    const void *arguments;
    size_t argument_bytes;
} tw_cuda_launch;

void tw_cuda_add_launch(tw_cuda_builder *builder, const tw_cuda_launch *launch);

/* Blocks for a loop that strides over the grid: enough for the items, or else to fill the GPU. */
unsigned tw_cuda_block_count(const tw_cuda_builder *builder, int64_t items, int64_t per_block);

/* A preface that names one type T, such as "typedef f32 T;". */
const char *tw_cuda_preface_for(tw_dtype dtype);

/* ---- Library calls ---- */

typedef struct tw_cuda_call {
    /* Enqueues the work, given an address for each place. It may be under stream capture. */
    tw_code (*run)(void *state, void *const *addresses, CUstream stream, tw_message *out_error);
    void (*destroy)(void *state); /* may be NULL */
    void *state;
    const tw_cuda_place *places; /* copied */
    size_t place_count;
} tw_cuda_call;

/* Takes over the state, even after a failure. */
void tw_cuda_add_call(tw_cuda_builder *builder, const tw_cuda_call *call);

/* ---- Kernel definitions ---- */

/* A kernel's prepare is one call of this, with the function that describes its routine. */
tw_code tw_cuda_prepare(void (*build)(tw_cuda_builder *builder), tw_device *device,
                        const tw_node_view *node, tw_kernel **out_kernel, size_t *out_scratch_bytes,
                        tw_message *out_error);
tw_code tw_cuda_run(tw_kernel *routine, void *const *operands, void *scratch, tw_stream *stream,
                    tw_message *out_error);
void tw_cuda_release(tw_kernel *routine);

/* Defines the tw_kernel_def called name. */
#define TW_CUDA_KERNEL(name, op, supports, build)                                              \
    static tw_code name##_prepare(tw_device *device, const tw_node_view *node,                 \
                                  tw_kernel **out_kernel, size_t *out_scratch_bytes,           \
                                  tw_message *out_error)                                       \
    {                                                                                          \
        return tw_cuda_prepare(build, device, node, out_kernel, out_scratch_bytes, out_error); \
    }                                                                                          \
    const tw_kernel_def name = {sizeof(tw_kernel_def), op,          supports,                  \
                                name##_prepare,        tw_cuda_run, tw_cuda_release}

#endif
