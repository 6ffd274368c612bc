target_sources(tw_core PRIVATE partition.c)
