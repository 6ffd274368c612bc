#include "dnn/max_pool/route.h"

#include <math.h>

#include "vector/arithmetic.h"

/* For each lane, the number of the tap that has the first maximum. */
SPECIALIZED lane_mask find_winners(const tw_pool_window *window, int64_t channel, int64_t left)
{
    lanes maxima = all_lanes(-INFINITY);
    lane_mask winners = {0}, tap = {0};
    for (int64_t row = 0; row < window->rows; row++) {
        const float *x = window->x + row * window->row_step + channel;
        for (int64_t column = 0; column < window->columns; column++, tap += 1) {
            lanes values = load_lanes(x + column * window->column_step, left);
            lane_mask is_greater = values > maxima;
            winners = (is_greater & tap) | (~is_greater & winners);
            maxima = max_lanes(values, maxima);
        }
    }
    return winners;
}

SPECIALIZED void route_vector(const tw_pool_window *window, int64_t channel, int64_t left)
{
    lane_mask winners = find_winners(window, channel, left);
    lane_mask dy = (lane_mask)load_lanes(window->dy + channel, left);
    lane_mask tap = (lane_mask){0} + (int32_t)(window->dx_rows.begin * window->columns);
    for (int64_t row = 0; row < window->dx_rows.end - window->dx_rows.begin; row++) {
        float *dx = window->dx + row * window->row_step + channel;
        for (int64_t column = 0; column < window->columns; column++, tap += 1) {
            float *sums = dx + column * window->column_step;
            store_lanes(sums, left, load_lanes(sums, left) + (lanes)(dy & (winners == tap)));
        }
    }
}

SPECIALIZED void route_channels(const tw_pool_window *window)
{
    int64_t channel = 0;
    for (; channel + LANES <= window->channels; channel += LANES)
        route_vector(window, channel, LANES);
    if (channel < window->channels)
        route_vector(window, channel, window->channels - channel);
}

/* With a constant size, the loops over the taps unroll. */
SPECIALIZED void route_square(tw_pool_window window, int64_t side)
{
    window.rows = window.columns = side;
    route_channels(&window);
}

/* Working on a copy of the window tells the compiler that the stores leave it alone. */
static void route(const tw_pool_window *shared_window)
{
    const tw_pool_window window = *shared_window;
    if (window.rows == 2 && window.columns == 2)
        route_square(window, 2);
    else if (window.rows == 3 && window.columns == 3)
        route_square(window, 3);
    else
        route_channels(&window);
}

const tw_pool_router TW_CPU_FOR_THIS_ISA(tw_pool_router) = {route};
