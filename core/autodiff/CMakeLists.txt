target_sources(tw_core PRIVATE autodiff.c)
