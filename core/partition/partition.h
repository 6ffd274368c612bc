/* Deciding which device runs each node. */
#ifndef TW_PARTITION_PARTITION_H
#define TW_PARTITION_PARTITION_H

#include "core/device/devices.h"
#include "core/graph/graph.h"

/* Gives each kernel to the first device that takes it, whole or through its decomposition, and
 * records why the devices before that one did not. A composite that none takes in either way is
 * decomposed, and its parts are placed one by one. Views and assemblies follow their inputs; a view
 * of a leaf keeps TW_NO_DEVICE. The new graph borrows from the old one. */
TW_MUST_USE tw_status tw_partition(const tw_graph *graph, const tw_devices *devices,
                                   tw_graph **out_graph);

#endif
