target_sources(tw_provider_cpu PRIVATE kernel.c)
