/* Passes that keep a graph's meaning. Each builds a new graph that borrows from the old one. */
#ifndef TW_PASSES_PASSES_H
#define TW_PASSES_PASSES_H

#include "core/device/devices.h"
#include "core/graph/graph.h"

/* Drops the nodes that no result, assignment or check needs. */
TW_MUST_USE tw_status tw_drop_dead_code(const tw_graph *graph, tw_graph **out_graph);

/* Makes one node of a linear cross-entropy and its gradient, so that the logits are computed once.
 * What reads the losses moves to the backward segment. Leaves *out_graph NULL if there is none. */
TW_MUST_USE tw_status tw_join_loss_and_gradient(const tw_graph *graph, tw_graph **out_graph);

/* Updates a weight under plain SGD from the two factors of its gradient, where those are thin, so
 * that the gradient is never stored. Leaves *out_graph NULL without SGD. */
TW_MUST_USE tw_status tw_factor_updates(const tw_graph *graph, tw_graph **out_graph);

/* Moves the forward and backward segments' f32 work into low_type, f16 or bf16, as far as each op's
 * tw_precision_policy allows. Leaves and effects keep their types. It leaves dead code behind. */
TW_MUST_USE tw_status tw_mix_precision(const tw_graph *graph, tw_dtype low_type,
                                       tw_graph **out_graph);

/* Keeps one of each set of equal nodes and of equal small constants. Variables never merge, nor do
 * different devices' nodes, nor different ONNX nodes' random nodes, whose streams differ. */
TW_MUST_USE tw_status tw_merge_duplicates(const tw_graph *graph, tw_graph **out_graph);

/* Turns a sum with a scatter into zeros into one scatter. It leaves dead code behind, and
 * *out_graph NULL if there is no scatter. */
TW_MUST_USE tw_status tw_fuse_scatter_sums(const tw_graph *graph, tw_graph **out_graph);

/* Joins a matmul with the sum, ReLU and casts after it, as far as its device takes them. Needs a
 * partitioned graph. */
TW_MUST_USE tw_status tw_fuse_epilogues(const tw_graph *graph, const tw_devices *devices,
                                        tw_graph **out_graph);

/* Joins a sum with the cast that widens its terms, where the device has a kernel for both. Needs a
 * partitioned graph. */
TW_MUST_USE tw_status tw_fuse_wide_sums(const tw_graph *graph, const tw_devices *devices,
                                        tw_graph **out_graph);

/* Joins connected elementwise nodes of one device and segment into longer programs, as far as the
 * device takes them, and turns uniform constants into immediates. Needs a partitioned graph. */
TW_MUST_USE tw_status tw_fuse_elementwise(const tw_graph *graph, const tw_devices *devices,
                                          tw_graph **out_graph);

/* Makes one node of the optimizer nodes that differ only in their tensors, on devices whose
 * launches are costly. Needs a partitioned graph. Leaves *out_graph NULL if there are none. */
TW_MUST_USE tw_status tw_join_updates(const tw_graph *graph, const tw_devices *devices,
                                      tw_graph **out_graph);

/* Has the backward segment build most activations again, rather than keep them from the forward
 * one. It repeats nodes as they are, so no result changes by a bit as long as no later pass
 * merges or fuses. */
TW_MUST_USE tw_status tw_recompute_activations(const tw_graph *graph, tw_graph **out_graph);
/* The same for the outputs of GELUs alone, except on devices whose launches are costly. Leaves
 * *out_graph NULL if there is no GELU. */
TW_MUST_USE tw_status tw_recompute_gelus(const tw_graph *graph, const tw_devices *devices,
                                         tw_graph **out_graph);

/* Puts the micro-batches of a pipeline's stage in the order of their turns, and makes send-receives
 * of its sends and receives. Leaves *out_graph NULL outside pipelines. */
TW_MUST_USE tw_status tw_order_pipeline(const tw_graph *graph, tw_graph **out_graph);

/* Starts each sum of gradients over ranks as early as it can. It only reorders nodes. Leaves
 * *out_graph NULL if there is none. */
TW_MUST_USE tw_status tw_overlap_sums(const tw_graph *graph, tw_graph **out_graph);

#endif
