#include "port.h"

tw_cpu_port tw_cpu_port_for_input(const tw_cpu_vectors *vectors, const tw_layout *layout,
                                  const tw_cpu_order *order, tw_dtype as)
{
    return (tw_cpu_port){tw_cpu_walk_plan(layout, order),
                         tw_cpu_conversion_plan(vectors, layout->dtype, as)};
}

tw_cpu_port tw_cpu_port_for_output(const tw_cpu_vectors *vectors, const tw_layout *layout,
                                   const tw_cpu_order *order, tw_dtype as)
{
    return (tw_cpu_port){tw_cpu_walk_plan(layout, order),
                         tw_cpu_conversion_plan(vectors, as, layout->dtype)};
}

/* The hops write to the two places by turns, and the last to the first place. */
static const void *convert(const tw_cpu_conversion *conversion, const void *elements, int64_t count,
                           void *const places[2])
{
    for (int i = 0; i < conversion->count; i++) {
        void *out = places[(conversion->count - 1 - i) % 2];
        conversion->hops[i](out, &elements, count);
        elements = out;
    }
    return elements;
}

const void *tw_cpu_port_read(const tw_cpu_port *port, const void *tensor, int64_t position,
                             int64_t count, tw_cpu_tile *buffer)
{
    tw_cpu_tile spare;
    void *const places[] = {buffer, &spare};
    const void *elements =
        tw_cpu_walk_read(&port->walk, tensor, position, count, places[port->conversion.count % 2]);
    return convert(&port->conversion, elements, count, places);
}

/* The elements in the tensor if they are adjacent there and take this many hops, or else buffer. */
static void *place_after(int hops, const tw_cpu_port *port, void *tensor, int64_t position,
                         tw_cpu_tile *buffer)
{
    if (port->conversion.count != hops || !tw_cpu_walk_is_contiguous(&port->walk))
        return buffer;
    return (char *)tensor + position * tw_dtype_size(port->walk.dtype);
}

void *tw_cpu_port_place(const tw_cpu_port *port, void *tensor, int64_t position,
                        tw_cpu_tile *buffer)
{
    return place_after(0, port, tensor, position, buffer);
}

void tw_cpu_port_write(const tw_cpu_port *port, void *tensor, int64_t position, int64_t count,
                       const void *elements)
{
    tw_cpu_tile first, second;
    void *const places[] = {place_after(1, port, tensor, position, &first), &second};
    elements = convert(&port->conversion, elements, count, places);
    tw_cpu_walk_write(&port->walk, tensor, position, count, elements);
}
