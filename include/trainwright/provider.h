/* The interface of a provider: a shared object that offers devices, their memory and kernels.
 * A provider includes this header alone, exports tw_provider_entry, and does not link the core.
 *
 * Versions. Structs that begin with struct_size grow by appending, and the reader checks the size
 *           before it touches a later field. Any other change raises TW_PROVIDER_ABI_MAJOR.
 * Errors.   An entry returns TW_OK, or another code after writing the cause into its tw_message.
 * Threads.  The core uses a device, with its streams and kernels, from one thread at a time.
 *           Different devices may be in use at once.
 * Memory.   The core adds byte offsets to device addresses and never dereferences them.
 * Ordering. Copies and launches run in the order of their stream, and may finish after the call. */
#ifndef TRAINWRIGHT_PROVIDER_H
#define TRAINWRIGHT_PROVIDER_H

#include <trainwright/provider_ops.h>
#include <trainwright/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TW_PROVIDER_ABI_MAJOR 1

/* Allocations and scratch are aligned to this many bytes. An operand may start anywhere inside an
 * allocation, and is only sure to be aligned to its element. */
#define TW_DEVICE_ALIGNMENT 256

/* The provider defines these three as it likes. */
typedef struct tw_device tw_device;
typedef struct tw_stream tw_stream;
typedef struct tw_kernel tw_kernel;

/* One line for the user, ending with a NUL. */
typedef struct tw_message {
    char text[512];
} tw_message;

/* Where a tensor's elements are: element (i, j, ...) lies i * strides[0] + j * strides[1] + ...
 * elements from the operand's address. An input's strides may be zero or negative. An axis of size
 * 1 has the stride that a dense row-major tensor would have. Entries past rank are 0. Layouts come
 * in arrays, so this struct never grows. */
typedef struct tw_layout {
    tw_dtype dtype;
    int32_t rank;
    int64_t dims[TW_MAX_RANK];
    int64_t strides[TW_MAX_RANK];
} tw_layout;

/* A node as a kernel sees it; provider_ops.h gives the operands and attributes of each op. Valid
 * only during the call that receives it. */
typedef struct tw_node_view {
    size_t struct_size;
    const char *op;
    const void *attributes;
    size_t attributes_size;
    const tw_layout *inputs;
    size_t input_count;
    const tw_layout *outputs;
    size_t output_count;
} tw_node_view;

/* One implementation of one op. Where a provider lists several for an op, the first that supports
 * a node runs it. */
typedef struct tw_kernel_def {
    size_t struct_size;
    const char *op; /* a TW_OP_ name */

    /* Whether the kernel takes this node, strides included; if not, it writes why. The core asks
     * first with dense row-major operands, to place the node. It asks again with the strides that
     * it would like to use, for inputs and outputs, and falls back on dense ones if they are
     * declined. Decline any enumerator that you do not know. */
    bool (*supports)(tw_device *device, const tw_node_view *node, tw_message *out_reason);

    /* Does all that depends on the node alone. One prepared kernel serves every equal node, so it
     * must not remember addresses or contents of operands. A failure leaves nothing to release. */
    tw_code (*prepare)(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error);

    /* Enqueues the work, without allocating. operands holds the addresses of the inputs and then
     * the outputs. An output overlaps nothing else, except where its op allows it to replace an
     * input. Inputs may be empty; a node whose outputs are all empty is never launched. scratch
     * holds garbage and belongs to this launch. Equal inputs must give equal bits. */
    tw_code (*launch)(tw_kernel *kernel, void *const *operands, void *scratch, tw_stream *stream,
                      tw_message *out_error);

    /* Called once no launch of the kernel is pending. */
    void (*release)(tw_kernel *kernel);
} tw_kernel_def;

typedef struct tw_device_config {
    size_t struct_size;
    int32_t threads; /* host threads that kernels may use; 0 leaves it to the provider */
} tw_device_config;

typedef struct tw_provider {
    size_t struct_size;
    uint32_t abi_major; /* TW_PROVIDER_ABI_MAJOR */
    const char *name;   /* what users write after --device */

    /* Counts the devices, and writes the libraries in use with their versions. If the provider
     * cannot work here, returns TW_UNAVAILABLE and writes what is missing instead. */
    tw_code (*probe)(size_t *out_device_count, tw_message *out_detail);
    void (*describe_device)(size_t index, tw_message *out_description);

    /* Each trainer opens its own handle, and closes it after releasing all that it made with it. */
    tw_code (*open_device)(size_t index, const tw_device_config *config, tw_device **out_device,
                           tw_message *out_error);
    void (*close_device)(tw_device *device);

    /* bytes is never 0. Memory is freed only when no pending work uses it. */
    tw_code (*allocate)(tw_device *device, size_t bytes, void **out_memory, tw_message *out_error);
    void (*deallocate)(tw_device *device, void *memory);

    /* Copies from and to the host. The core leaves the host memory alone until it has synchronized
     * the stream. */
    tw_code (*upload)(tw_device *device, void *target, const void *host_source, size_t bytes,
                      tw_stream *stream, tw_message *out_error);
    tw_code (*download)(tw_device *device, void *host_target, const void *source, size_t bytes,
                        tw_stream *stream, tw_message *out_error);

    /* All three may be NULL if every call has finished when it returns; streams are then NULL.
     * synchronize waits for the stream's work, and reports any of it that failed. */
    tw_code (*create_stream)(tw_device *device, tw_stream **out_stream, tw_message *out_error);
    void (*destroy_stream)(tw_device *device, tw_stream *stream);
    tw_code (*synchronize)(tw_device *device, tw_stream *stream, tw_message *out_error);

    /* Must include TW_OP_COPY. */
    const tw_kernel_def *const *kernels;
    size_t kernel_count;

    /* The entries from here on are optional: they may be NULL, or lie beyond struct_size. */

    /* Whether matmuls and convolutions in this type, f16 or bf16, are faster than in f32. If not,
     * the core tells a user who asks for it. */
    bool (*has_fast_arithmetic)(tw_device *device, tw_dtype dtype);

    /* Whether a convolution, or the gradient of its input, is faster if the result has its channels
     * innermost. The core then asks supports for those strides, and keeps them through the nodes
     * that follow. */
    bool (*prefers_channels_last)(tw_device *device, const tw_node_view *node);
} tw_provider;

/* The one symbol that a provider exports. The table lasts as long as the process. A provider that
 * serves several major versions returns the table for the core's; any other ignores the argument.
 */
TW_EXPORT const tw_provider *tw_provider_entry(uint32_t core_abi_major);

#ifdef __cplusplus
}
#endif

#endif
