target_sources(tw_provider_cpu PRIVATE
    forward.c gradient.c mask_map.c matrix.c panels.c problem.c scorer.c)
tw_add_cpu_isa_source(loops.c)
