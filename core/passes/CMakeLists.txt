target_sources(tw_core PRIVATE lower.c unsupported.c)
