target_sources(tw_core PRIVATE devices.c kernel_cache.c plugin.c reference.c target.c variable.c)
