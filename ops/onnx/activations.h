/* The formulas of activations.c that other ops apply too. */
#ifndef TW_OPS_ONNX_ACTIVATIONS_H
#define TW_OPS_ONNX_ACTIVATIONS_H

#include "ops/ops.h"

/* Either bound may be NULL, and high wins over low. At a bound, the gradient goes to x. */
tw_value *tw_clamp(tw_value *x, tw_value *low, tw_value *high);
tw_value *tw_leaky_relu(tw_value *x, double alpha);
tw_value *tw_thresholded_relu(tw_value *x, double alpha);
/* x where it is positive, and alpha * (exp(rate * x) - 1) elsewhere. */
tw_value *tw_exponential_unit(tw_value *x, double alpha, double rate);
tw_value *tw_hard_sigmoid(tw_value *x, double alpha, double beta);
tw_value *tw_softplus(tw_value *x);
tw_value *tw_softsign(tw_value *x);

#endif
