/* Tensors of the main graph that pass no gradient back, as a whole or for a table's padding row. */
#ifndef TW_PARAMETERS_GRADIENT_STOPS_H
#define TW_PARAMETERS_GRADIENT_STOPS_H

#include "core/base/map.h"
#include "core/graph/graph.h"

/* Empty when zeroed. */
typedef struct tw_gradient_stops {
    tw_map by_name;
} tw_gradient_stops;

/* A tw_lower_filter whose data is a tw_gradient_stops. inputs may be NULL for an initializer. */
tw_value *tw_apply_gradient_stop(const void *stops, const char *name, tw_value *const *inputs,
                                 tw_value *value);

#endif
