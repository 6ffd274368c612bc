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

/* The hops write to the two tiles by turns, and the last to the first tile. */
static const void *convert(const tw_cpu_conversion *conversion, const void *elements, int64_t count,
                           tw_cpu_tile *const tiles[2])
{
    for (int i = 0; i < conversion->count; i++) {
        tw_cpu_tile *out = tiles[(conversion->count - 1 - i) % 2];
        conversion->hops[i](out, &elements, count);
        elements = out;
    }
    return elements;
}

const void *tw_cpu_port_read(const tw_cpu_port *port, const void *tensor, int64_t position,
                             int64_t count, tw_cpu_tile *buffer)
{
    tw_cpu_tile spare;
    tw_cpu_tile *const tiles[] = {buffer, &spare};
    const void *elements =
        tw_cpu_walk_read(&port->walk, tensor, position, count, tiles[port->conversion.count % 2]);
    return convert(&port->conversion, elements, count, tiles);
}

void tw_cpu_port_write(const tw_cpu_port *port, void *tensor, int64_t position, int64_t count,
                       const void *elements)
{
    tw_cpu_tile first, second;
    elements = convert(&port->conversion, elements, count, (tw_cpu_tile *[]){&first, &second});
    tw_cpu_walk_write(&port->walk, tensor, position, count, elements);
}
