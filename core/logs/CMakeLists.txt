tw_add_proto(event)
target_sources(tw_core PRIVATE
    csv_log.c event_log.c)
