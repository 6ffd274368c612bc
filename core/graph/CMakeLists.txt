target_sources(tw_core PRIVATE
    budget.c fold.c fusion.c graph.c layout.c print.c rewrite.c sharding.c
    sharding_text.c verify.c view.c)
