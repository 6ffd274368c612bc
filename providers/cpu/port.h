/* Reading or writing a tensor of any strides and type a tile at a time, as contiguous elements of
 * the type that a kernel computes in. */
#ifndef TW_CPU_PORT_H
#define TW_CPU_PORT_H

#include "spans/conversion.h"
#include "walk.h"

typedef union tw_cpu_tile {
    _Alignas(64) float f32[TW_CPU_TILE];
    double f64[TW_CPU_TILE];
    int64_t i64[TW_CPU_TILE];
    uint64_t u64[TW_CPU_TILE];
} tw_cpu_tile;

typedef struct tw_cpu_port {
    tw_cpu_walk walk;
    tw_cpu_conversion conversion;
} tw_cpu_port;

tw_cpu_port tw_cpu_port_for_input(const tw_cpu_vectors *vectors, const tw_layout *layout,
                                  const tw_cpu_order *order, tw_dtype as);
tw_cpu_port tw_cpu_port_for_output(const tw_cpu_vectors *vectors, const tw_layout *layout,
                                   const tw_cpu_order *order, tw_dtype as);

/* count is at most TW_CPU_TILE. The result lies in the tensor or in buffer. */
const void *tw_cpu_port_read(const tw_cpu_port *port, const void *tensor, int64_t position,
                             int64_t count, tw_cpu_tile *buffer);
/* The best place to compute the elements from position on: the tensor, where writing them then
 * costs nothing, or else buffer. */
void *tw_cpu_port_place(const tw_cpu_port *port, void *tensor, int64_t position,
                        tw_cpu_tile *buffer);
void tw_cpu_port_write(const tw_cpu_port *port, void *tensor, int64_t position, int64_t count,
                       const void *elements);

#endif
