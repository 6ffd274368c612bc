target_sources(tw_core PRIVATE
    class_axis.c constants.c gradient_stops.c head.c marks.c merged_calls.c merged_identities.c
    parameters.c patterns.c remarks.c rules.c scope_names.c survey.c tie_options.c ties.c
    values.c)
