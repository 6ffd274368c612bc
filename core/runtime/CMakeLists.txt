target_sources(tw_core PRIVATE plan.c profile.c run.c trace.c)
