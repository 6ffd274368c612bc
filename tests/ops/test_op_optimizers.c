/* The decompositions of the optimizers and the gradient norm, against their formulas in plain C. */
#include "tests/ops/fixture.h"

enum {
    PARAMETER_COUNT = 2,
    ELEMENT_COUNT = 3,
};

static const double RATE = 0.05;
static const double GRADIENT_SCALE = 0.5;

typedef struct optimizer {
    size_t state_count; /* 2 for Adam and LAMB, and fewer for SGD */
    tw_sgd_attributes sgd;
    tw_adam_attributes adam;
    tw_lamb_attributes lamb; /* in use if it has an epsilon */
    double step;
} optimizer;

static const optimizer optimizers[] = {
    {0, .sgd = {0, 0, false}},
    {0, .sgd = {0, 0.1, false}},
    {1, .sgd = {0.9, 0, false}},
    {1, .sgd = {0.9, 0.1, true}},
    {2, .adam = {0.9, 0.999, 1e-8, 0, TW_ADAM_DECAY_WEIGHTS, true}, .step = 1},
    {2, .adam = {0.8, 0.99, 1e-2, 0.1, TW_ADAM_DECAY_GRADIENT, true}, .step = 7},
    {2, .adam = {0.8, 0.99, 1e-2, 0.1, TW_ADAM_DECAY_WEIGHTS, true}, .step = 7},
    {2, .adam = {0, 0.99999, 1e-8, 0, TW_ADAM_DECAY_WEIGHTS, true}, .step = 2},
    {2, .adam = {0.8, 0.99, 1e-2, 0.1, TW_ADAM_DECAY_WEIGHTS, false}, .step = 7},
    {2, .adam = {0.8, 0.99, 1e-2, 0.1, TW_ADAM_DECAY_UPDATED_WEIGHTS, true}, .step = 7},
    {2, .adam = {0.8, 0.99, 1e-2, 0, TW_ADAM_DECAY_UPDATED_WEIGHTS, false}, .step = 7},
    {2, .lamb = {0.9, 0.999, 1e-6, 0, 0, INFINITY, false}, .step = 1},
    {2, .lamb = {0.8, 0.99, 1e-2, 0.1, 0, INFINITY, true}, .step = 7},
    {2, .lamb = {0.8, 0.99, 1e-2, 0.1, 2, 3, true}, .step = 7},
    {2, .lamb = {0.8, 0.99, 1e-2, 0.1, 0, 1e-3, false}, .step = 7},
};

static bool is_lamb(const optimizer *settings)
{
    return settings->lamb.epsilon != 0;
}

/* One element's weight, and then its states. */
typedef struct element {
    double values[1 + TW_MAX_OPTIMIZER_STATES];
} element;

static element sgd_formula(const tw_sgd_attributes *sgd, element old, double gradient)
{
    gradient += sgd->weight_decay * old.values[0];
    double velocity = sgd->momentum * old.values[1] + gradient;
    double direction = sgd->nesterov ? gradient + sgd->momentum * velocity : velocity;
    return (element){{old.values[0] - RATE * direction, velocity}};
}

static element adam_formula(const tw_adam_attributes *adam, double step, element old,
                            double gradient)
{
    double weight = old.values[0];
    if (adam->decay == TW_ADAM_DECAY_GRADIENT)
        gradient += adam->weight_decay * weight;
    else if (adam->decay == TW_ADAM_DECAY_WEIGHTS)
        weight -= RATE * adam->weight_decay * weight;
    double first = adam->beta1 * old.values[1] + (1 - adam->beta1) * gradient;
    double second = adam->beta2 * old.values[2] + (1 - adam->beta2) * gradient * gradient;
    double first_share = adam->bias_correction ? 1 - pow(adam->beta1, step) : 1;
    double second_share = adam->bias_correction ? 1 - pow(adam->beta2, step) : 1;
    if (adam->decay == TW_ADAM_DECAY_UPDATED_WEIGHTS) {
        weight -= RATE * sqrt(second_share) / first_share * first / (sqrt(second) + adam->epsilon);
        weight -= RATE * adam->weight_decay * weight;
    } else {
        weight -= RATE * first / first_share / (sqrt(second / second_share) + adam->epsilon);
    }
    return (element){{weight, first, second}};
}

static tw_value *given_scalar(tw_dtype dtype, double value)
{
    return tw_given(dtype, TW_SCALAR_SHAPE, TW_NUMBERS(value));
}

static tw_update given_parameter(tw_dtype dtype)
{
    tw_shape shape = TW_SHAPE(ELEMENT_COUNT);
    tw_update update = {.gradient = tw_given_random(dtype, shape, -1, 1)};
    update.weights = tw_given_random(dtype, shape, -1, 1);
    update.states[0] = tw_given_random(dtype, shape, -1, 1);
    update.states[1] = tw_given_random(dtype, shape, 0, 1e-4);
    return update;
}

static void apply(const optimizer *settings, bool gate, tw_update *updates, size_t count)
{
    tw_dtype dtype = updates[0].weights->dtype;
    tw_update_scalars scalars = {
        .gate = given_scalar(TW_BOOL, gate),
        .learning_rate = given_scalar(dtype, RATE),
        .gradient_scale = given_scalar(dtype, GRADIENT_SCALE),
        .step = given_scalar(TW_I64, settings->step),
    };
    if (is_lamb(settings))
        tw_lamb(&scalars, &settings->lamb, updates, count);
    else if (settings->state_count == 2)
        tw_adam(&scalars, &settings->adam, updates, count);
    else
        tw_sgd(&scalars, &settings->sgd, updates, count);
}

/* In the order of an element's values. */
static tw_value *tensor_of(const tw_update *update, size_t slot)
{
    return slot == 0 ? update->weights : update->states[slot - 1];
}

static double input_element(const tw_value *input, int64_t index)
{
    return tw_load_real(input->dtype, input->data, index);
}

/* Gives the direction in the place of the weight. */
static element lamb_direction(const optimizer *settings, const tw_update *old, int64_t index)
{
    const tw_lamb_attributes *lamb = &settings->lamb;
    double gradient = GRADIENT_SCALE * input_element(old->gradient, index);
    double first =
        lamb->beta1 * input_element(old->states[0], index) + (1 - lamb->beta1) * gradient;
    double second = lamb->beta2 * input_element(old->states[1], index) +
                    (1 - lamb->beta2) * gradient * gradient;
    double first_share = lamb->bias_correction ? 1 - pow(lamb->beta1, settings->step) : 1;
    double second_share = lamb->bias_correction ? 1 - pow(lamb->beta2, settings->step) : 1;
    double direction = first / first_share / (sqrt(second / second_share) + lamb->epsilon) +
                       lamb->weight_decay * input_element(old->weights, index);
    return (element){{direction, first, second}};
}

static element lamb_formula(const optimizer *settings, const tw_update *old, int64_t index)
{
    double weight_norm = 0, direction_norm = 0;
    for (int64_t i = 0; i < ELEMENT_COUNT; i++) {
        weight_norm = hypot(weight_norm, input_element(old->weights, i));
        direction_norm = hypot(direction_norm, lamb_direction(settings, old, i).values[0]);
    }
    double ratio = fmin(fmax(weight_norm / direction_norm, settings->lamb.ratio_min),
                        settings->lamb.ratio_max);
    element updated = lamb_direction(settings, old, index);
    updated.values[0] = input_element(old->weights, index) - RATE * ratio * updated.values[0];
    return updated;
}

static element expected_element(const optimizer *settings, const tw_update *old, int64_t index)
{
    if (is_lamb(settings))
        return lamb_formula(settings, old, index);
    element before;
    for (size_t slot = 0; slot < TW_COUNT_OF(before.values); slot++)
        before.values[slot] = input_element(tensor_of(old, slot), index);
    double gradient = GRADIENT_SCALE * input_element(old->gradient, index);
    if (settings->state_count == 2)
        return adam_formula(&settings->adam, settings->step, before, gradient);
    return sgd_formula(&settings->sgd, before, gradient);
}

static void assert_formula(const optimizer *settings, tw_dtype dtype, double tolerance)
{
    tw_update old[PARAMETER_COUNT] = {given_parameter(dtype), given_parameter(dtype)};
    tw_update updated[PARAMETER_COUNT] = {old[0], old[1]};
    apply(settings, true, updated, PARAMETER_COUNT);
    for (size_t parameter = 0; parameter < PARAMETER_COUNT; parameter++) {
        for (size_t slot = 0; slot <= settings->state_count; slot++) {
            double expected[ELEMENT_COUNT];
            for (int64_t i = 0; i < ELEMENT_COUNT; i++)
                expected[i] = expected_element(settings, &old[parameter], i).values[slot];
            tw_test_assert_elements(tw_computed(tensor_of(&updated[parameter], slot)), expected,
                                    ELEMENT_COUNT, tolerance);
        }
    }
}

START_TEST(update_follows_the_formula)
{
    assert_formula(&optimizers[_i], TW_F64, 1e-12);
    assert_formula(&optimizers[_i], TW_F32, 1e-6);
}
END_TEST

START_TEST(closed_gate_changes_no_bit)
{
    tw_update old = given_parameter(TW_F32);
    old.weights = tw_given_vector(TW_F32, TW_NUMBERS(-0.0, 1e-42, 3));
    old.gradient = tw_given_vector(TW_F32, TW_NUMBERS(NAN, INFINITY, 1));
    tw_update updated = old;
    apply(&optimizers[_i], false, &updated, 1);
    for (size_t slot = 0; slot <= optimizers[_i].state_count; slot++) {
        ck_assert_ptr_ne(tensor_of(&updated, slot), tensor_of(&old, slot));
        ck_assert_mem_eq(tw_computed(tensor_of(&updated, slot))->data, tensor_of(&old, slot)->data,
                         ELEMENT_COUNT * sizeof(float));
    }
}
END_TEST

START_TEST(an_output_may_replace_only_its_old_self)
{
    tw_update old[PARAMETER_COUNT] = {given_parameter(TW_F32), given_parameter(TW_F32)};
    tw_update updated[PARAMETER_COUNT] = {old[0], old[1]};
    apply(&optimizers[_i], true, updated, PARAMETER_COUNT);
    const tw_node *node = updated[0].weights->producer;
    for (size_t parameter = 0; parameter < PARAMETER_COUNT; parameter++) {
        for (size_t slot = 0; slot <= optimizers[_i].state_count; slot++) {
            size_t output = tensor_of(&updated[parameter], slot)->position;
            for (size_t input = 0; input < node->input_count; input++)
                ck_assert(node->op->may_overwrite(node, input, output) ==
                          (node->inputs[input] == tensor_of(&old[parameter], slot)));
        }
    }
}
END_TEST

START_TEST(lamb_ignores_its_bounds_where_a_norm_is_zero)
{
    tw_value *zeros = tw_given_vector(TW_F32, TW_NUMBERS(0, 0));
    tw_value *numbers = tw_given_vector(TW_F32, TW_NUMBERS(2, -6));
    tw_update updates[] = {
        {numbers, zeros, {zeros, zeros}},
        {zeros, numbers, {zeros, zeros}},
        {zeros, zeros, {zeros, zeros}},
    };
    apply(&(optimizer){2, .lamb = {0, 0, 1, 0, 5, 6, true}, .step = 1}, true, updates,
          TW_COUNT_OF(updates));
    tw_assert_vector(updates[0].weights, TW_NUMBERS(-RATE * 0.5, RATE * 0.75));
    tw_assert_vector(updates[1].weights, TW_NUMBERS(2, -6));
    tw_assert_vector(updates[2].weights, TW_NUMBERS(0, 0));
}
END_TEST

START_TEST(gradient_norm_joins_tensors_of_any_float_type)
{
    tw_value *gradients[] = {
        tw_given(TW_F16, TW_SHAPE(2, 1), TW_NUMBERS(300, -400)), /* whose squares overflow f16 */
        tw_given(TW_BF16, TW_SHAPE(0), TW_NO_NUMBERS),
        given_scalar(TW_F32, 1200),
        given_scalar(TW_F64, 1e100),
    };
    const double norms[] = {0, 500, 500, 1300, 1e100};
    for (size_t count = 0; count < TW_COUNT_OF(norms); count++) {
        tw_value *norm = tw_gradient_norm(tw_case_graph(), gradients, count);
        ck_assert_int_eq(norm->dtype, count == TW_COUNT_OF(gradients) ? TW_F64 : TW_F32);
        tw_assert_tensor(norm, TW_SCALAR_SHAPE, TW_NUMBERS(norms[count]));
    }
}
END_TEST

START_TEST(gradient_norm_shows_what_is_not_finite)
{
    tw_value *gradients[] = {tw_given_vector(TW_F32, TW_NUMBERS(1, -INFINITY)),
                             tw_given_vector(TW_F32, TW_NUMBERS(NAN, 1))};
    tw_assert_tensor(tw_gradient_norm(tw_case_graph(), gradients, 1), TW_SCALAR_SHAPE,
                     TW_NUMBERS(INFINITY));
    tw_assert_all_nan(tw_gradient_norm(tw_case_graph(), gradients, 2));
}
END_TEST

static void assert_refused(optimizer settings, tw_update update, const char *text)
{
    apply(&settings, true, &update, 1);
    TW_ASSERT_FAILS(tw_graph_take_status(tw_case_graph()), TW_INVALID_MODEL, text);
}

START_TEST(bad_settings_and_operands_are_rejected)
{
    tw_update update = given_parameter(TW_F32);
    assert_refused((optimizer){1, .sgd = {.momentum = -1}}, update, "the momentum is -1");
    assert_refused((optimizer){2, .adam = {.beta2 = 1}}, update, "beta2 is 1");
    assert_refused((optimizer){2, .adam = {.decay = 9}}, update, "decay mode 9");
    assert_refused((optimizer){2, .lamb = {.epsilon = -1}}, update, "epsilon is -1");
    assert_refused((optimizer){2, .lamb = {.epsilon = 1, .ratio_min = 2}}, update,
                   "the greatest trust ratio is 0");
    assert_refused(optimizers[0], given_parameter(TW_F16), "expected f32 or f64");
    update.gradient = tw_narrow(update.gradient, 0, 0, 2);
    assert_refused(optimizers[0], update, "f32 [2] for the gradient; expected f32 [3]");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("op_optimizers");
    TCase *all = tw_graph_case(suite, "all");
    tcase_add_loop_test(all, update_follows_the_formula, 0, TW_COUNT_OF(optimizers));
    tcase_add_loop_test(all, closed_gate_changes_no_bit, 0, TW_COUNT_OF(optimizers));
    tcase_add_loop_test(all, an_output_may_replace_only_its_old_self, 0, TW_COUNT_OF(optimizers));
    tcase_add_test(all, lamb_ignores_its_bounds_where_a_norm_is_zero);
    tcase_add_test(all, gradient_norm_joins_tensors_of_any_float_type);
    tcase_add_test(all, gradient_norm_shows_what_is_not_finite);
    tcase_add_test(all, bad_settings_and_operands_are_rejected);
    return suite;
}
