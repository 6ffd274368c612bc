target_sources(tw_core PRIVATE compile.c layout.c pack.c reuse.c)
