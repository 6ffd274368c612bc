#include "tests/compiler/toy.h"

#include "core/autodiff/autodiff.h"
#include "tests/support/graphs.h"

void tw_toy_create_parameters(tw_toy *made)
{
    tw_test_random random = {1};
    for (tw_toy_parameter *each = made->parameters;
         each < made->parameters + TW_TOY_PARAMETER_COUNT; each++) {
        for (size_t i = 0; i < TW_COUNT_OF(each->initial); i++)
            each->initial[i] = tw_test_real(&random, -1, 1);
        tw_variable zeros = {.dtype = TW_F64, .shape = TW_SHAPE(TW_TOY_SIDE, TW_TOY_SIDE)};
        each->weights = zeros;
        each->weights.initial = each->initial;
        each->weights.initial_dtype = TW_F64;
        zeros.leader = &each->weights;
        each->moments[0] = each->moments[1] = zeros;
    }
}

void tw_toy_release_parameters(tw_toy *trained)
{
    for (size_t i = 0; i < TW_TOY_PARAMETER_COUNT; i++) {
        tw_variable_release(&trained->parameters[i].weights);
        tw_variable_release(&trained->parameters[i].moments[0]);
        tw_variable_release(&trained->parameters[i].moments[1]);
    }
}

tw_value *tw_toy_declare(const tw_toy *built, tw_variable *variable)
{
    return tw_graph_variable(built->graph, "a variable", TW_F64, variable->shape, variable);
}

void tw_toy_start_graph(tw_toy *built)
{
    tw_test_random random = {2};
    built->graph = tw_test_graph();
    built->x = tw_test_random_input(built->graph, &random, TW_F64,
                                    TW_SHAPE(TW_TOY_SIDE, TW_TOY_SIDE), -1, 1);
    for (size_t i = 0; i < TW_TOY_PARAMETER_COUNT; i++)
        built->weights[i] = tw_toy_declare(built, &built->parameters[i].weights);
}

void tw_toy_add_training(tw_toy *built, tw_value *output, size_t node_size)
{
    tw_graph *graph = built->graph;
    tw_seed seed = {tw_reduce_all(TW_REDUCE_SUM, tw_square(output)), tw_real(graph, TW_F64, 1)};
    tw_graph_add_result(seed.value);
    graph->site.segment = TW_BACKWARD;
    tw_value *gradients[TW_TOY_PARAMETER_COUNT];
    tw_differentiate(graph, &seed, 1, built->weights, TW_TOY_PARAMETER_COUNT, gradients);

    graph->site.segment = TW_UPDATE;
    tw_value *norm = tw_gradient_norm(graph, gradients, TW_TOY_PARAMETER_COUNT);
    tw_graph_add_result(norm);
    tw_update_scalars scalars = {
        .gate = tw_less(norm, tw_like(norm, 1e30)),
        .learning_rate = tw_real(graph, TW_F64, 0.01),
        .gradient_scale = tw_reciprocal(tw_offset(norm, 1)),
        .step = tw_integer(graph, TW_I64, 1),
    };
    tw_update before[TW_TOY_PARAMETER_COUNT], after[TW_TOY_PARAMETER_COUNT];
    for (size_t i = 0; i < TW_TOY_PARAMETER_COUNT; i++) {
        tw_variable *moments = built->parameters[i].moments;
        before[i] = after[i] = (tw_update){
            gradients[i],
            built->weights[i],
            {tw_toy_declare(built, &moments[0]), tw_toy_declare(built, &moments[1])},
        };
    }
    tw_adam_attributes adam = {.beta1 = 0.9, .beta2 = 0.99, .epsilon = 1e-3};
    for (size_t i = 0; i < TW_TOY_PARAMETER_COUNT; i += node_size)
        tw_adam(&scalars, &adam, &after[i], node_size);
    for (size_t i = 0; i < TW_TOY_PARAMETER_COUNT; i++) {
        tw_graph_assign(before[i].weights, after[i].weights);
        tw_graph_assign(before[i].states[0], after[i].states[0]);
        tw_graph_assign(before[i].states[1], after[i].states[1]);
    }
}

void tw_toy_assert_home(const tw_toy_parameter *placed, int device)
{
    ck_assert_int_eq(placed->weights.device, device);
    ck_assert_int_eq(placed->moments[0].device, device);
    ck_assert_int_eq(placed->moments[1].device, device);
}
