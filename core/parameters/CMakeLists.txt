target_sources(tw_core PRIVATE marks.c parameters.c patterns.c rules.c survey.c ties.c values.c)
