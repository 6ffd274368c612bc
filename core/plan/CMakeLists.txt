target_sources(tw_core PRIVATE compile.c layout.c orders.c pack.c reuse.c)
