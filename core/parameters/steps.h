/* The steps of tw_parameters_choose, each of which has a file. */
#ifndef TW_PARAMETERS_STEPS_H
#define TW_PARAMETERS_STEPS_H

#include "core/parameters/survey.h"

/* rules.c: makes the choices, from the file alone. */
TW_MUST_USE tw_status tw_apply_rules(tw_survey *survey);
/* ties.c: joins the parameters that the export split. */
TW_MUST_USE tw_status tw_find_ties(tw_survey *survey);
/* patterns.c: applies freeze and train. */
TW_MUST_USE tw_status tw_apply_patterns(tw_survey *survey);

#endif
