target_sources(tw_core PRIVATE plan.c run.c)
