/* The inner loop of max pooling's gradient, over the channels of one window of f32 pixels. */
#ifndef TW_CPU_DNN_MAX_POOL_ROUTE_H
#define TW_CPU_DNN_MAX_POOL_ROUTE_H

#include "isa.h"
#include "parallel.h"

/* The taps of a window that lie inside x. Steps count elements, and are the same in dx. */
typedef struct tw_pool_window {
    int64_t channels;
    int64_t rows, columns;
    int64_t row_step, column_step;
    const float *x; /* at the first tap */
    const float *dy;
    tw_cpu_range dx_rows; /* those of its rows that dx has, at least one */
    float *dx;            /* at the first tap of those */
} tw_pool_window;

typedef struct tw_pool_router {
    /* Adds each channel of dy to dx at the first maximum of x, if that is in dx_rows. */
    void (*route)(const tw_pool_window *window);
} tw_pool_router;

TW_CPU_DECLARE_TABLES(tw_pool_router, tw_pool_router);

#endif
