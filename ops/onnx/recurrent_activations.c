/* The activations that a recurrent node names in its attributes. */
#include <math.h>
#include <strings.h>

#include "core/base/text.h"
#include "ops/onnx/activations.h"
#include "ops/onnx/recurrent.h"

typedef enum function {
    RELU,
    TANH,
    SIGMOID,
    AFFINE,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    SCALED_TANH,
    HARD_SIGMOID,
    ELU,
    SOFTSIGN,
    SOFTPLUS,
    FUNCTION_COUNT,
} function;

#define NOT_TAKEN NAN

static const struct {
    const char *name;
    float alpha, beta; /* the defaults */
} functions[FUNCTION_COUNT] = {
    [RELU] = {"Relu", NOT_TAKEN, NOT_TAKEN},
    [TANH] = {"Tanh", NOT_TAKEN, NOT_TAKEN},
    [SIGMOID] = {"Sigmoid", NOT_TAKEN, NOT_TAKEN},
    [AFFINE] = {"Affine", 1, 0},
    [LEAKY_RELU] = {"LeakyRelu", 0.01F, NOT_TAKEN},
    [THRESHOLDED_RELU] = {"ThresholdedRelu", 1, NOT_TAKEN},
    [SCALED_TANH] = {"ScaledTanh", 1, 1},
    [HARD_SIGMOID] = {"HardSigmoid", 0.2F, 0.5F},
    [ELU] = {"Elu", 1, NOT_TAKEN},
    [SOFTSIGN] = {"Softsign", NOT_TAKEN, NOT_TAKEN},
    [SOFTPLUS] = {"Softplus", NOT_TAKEN, NOT_TAKEN},
};

/* Exporters differ in the names' case. */
static function find_function(tw_lowering *lowering, const char *name)
{
    for (function i = 0; i < FUNCTION_COUNT; i++)
        if (strcasecmp(name, functions[i].name) == 0)
            return i;

    tw_text expected = {.arena = &lowering->graph->arena};
    for (function i = 0; i < FUNCTION_COUNT; i++)
        tw_text_append_item(&expected, functions[i].name);
    if (expected.failed)
        tw_graph_fail_with(lowering->graph, tw_out_of_memory());
    tw_lowering_fail(lowering, "attribute 'activations' has '%s'; expected one of %s", name,
                     tw_text_get(&expected));
    return TANH;
}

/* Only the functions that take a number consume one from the list. */
static double consume(tw_reals *numbers, float fallback)
{
    if (isnan(fallback) || numbers->count == 0)
        return fallback;
    numbers->count--;
    return *numbers->items++;
}

void tw_read_activations(tw_lowering *lowering, const char *const *defaults, size_t count,
                         size_t directions, tw_activation *out_activations)
{
    tw_texts names = tw_attribute_texts(lowering, "activations");
    /* RNN's default in the specification has two entries, however many directions there are. */
    if (names.count != 0 && names.count != count * directions &&
        names.count != count * TW_MAX_DIRECTIONS) {
        tw_lowering_fail(lowering, "attribute 'activations' has %zu entries; expected %zu",
                         names.count, count * directions);
        return;
    }

    tw_reals alphas = tw_attribute_reals(lowering, "activation_alpha");
    tw_reals betas = tw_attribute_reals(lowering, "activation_beta");
    for (size_t i = 0; i < count * directions; i++) {
        function chosen =
            find_function(lowering, names.count > 0 ? names.items[i] : defaults[i % count]);
        out_activations[i] = (tw_activation){
            .function = (int)chosen,
            .alpha = consume(&alphas, functions[chosen].alpha),
            .beta = consume(&betas, functions[chosen].beta),
        };
    }
}

tw_value *tw_activate(const tw_activation *activation, tw_value *x)
{
    double alpha = activation->alpha;
    double beta = activation->beta;
    switch (activation->function) {
    case RELU:
        return tw_unary(TW_EW_RELU, x);
    case SIGMOID:
        return tw_unary(TW_EW_SIGMOID, x);
    case AFFINE:
        return tw_offset(tw_scale(x, alpha), beta);
    case LEAKY_RELU:
        return tw_leaky_relu(x, alpha);
    case THRESHOLDED_RELU:
        return tw_thresholded_relu(x, alpha);
    case SCALED_TANH:
        return tw_scale(tw_unary(TW_EW_TANH, tw_scale(x, beta)), alpha);
    case HARD_SIGMOID:
        return tw_hard_sigmoid(x, alpha, beta);
    case ELU:
        return tw_exponential_unit(x, alpha, 1);
    case SOFTSIGN:
        return tw_softsign(x);
    case SOFTPLUS:
        return tw_softplus(x);
    default: /* TANH */
        return tw_unary(TW_EW_TANH, x);
    }
}
