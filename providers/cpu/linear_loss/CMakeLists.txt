target_sources(tw_provider_cpu PRIVATE chunk.c head.c kernel.c slab.c)
tw_add_cpu_isa_source(loops.c)
