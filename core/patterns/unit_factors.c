/* Multiplying or dividing by 1. */
#include "core/patterns/catalog.h"

void tw_match_unit_factor(tw_matcher *matcher, const tw_node *anchor)
{
    double factor;
    tw_value *x = tw_scaled_input(anchor, &factor);
    if (x && factor == 1)
        tw_replace(matcher, anchor->outputs[0], x);
}
