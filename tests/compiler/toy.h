/* A model of a few square parameters, which Adam trains. */
#ifndef TW_TESTS_TOY_H
#define TW_TESTS_TOY_H

#include "core/device/variable.h"
#include "core/graph/graph.h"

#define TW_TOY_SIDE 4
#define TW_TOY_PARAMETER_COUNT 3

typedef struct tw_toy_parameter {
    double initial[TW_TOY_SIDE * TW_TOY_SIDE];
    tw_variable weights, moments[2];
} tw_toy_parameter;

typedef struct tw_toy {
    tw_toy_parameter parameters[TW_TOY_PARAMETER_COUNT];
    tw_graph *graph;
    tw_value *x, *weights[TW_TOY_PARAMETER_COUNT];
} tw_toy;

void tw_toy_create_parameters(tw_toy *made);

void tw_toy_release_parameters(tw_toy *trained);

tw_value *tw_toy_declare(const tw_toy *built, tw_variable *variable);

void tw_toy_start_graph(tw_toy *built);

/* The results are the loss and the gradient norm. Adam gets node_size parameters at a time. */
void tw_toy_add_training(tw_toy *built, tw_value *output, size_t node_size);

void tw_toy_assert_home(const tw_toy_parameter *placed, int device);

#endif
