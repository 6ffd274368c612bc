target_sources(tw_provider_cpu PRIVATE coefficients.c elements.c kernel.c)
