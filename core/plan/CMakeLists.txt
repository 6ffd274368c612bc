target_sources(tw_core PRIVATE compile.c layout.c occupancy.c orders.c pack.c reuse.c)
