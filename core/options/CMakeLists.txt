target_sources(tw_core PRIVATE
    groups.c option_file.c option_lookup.c option_rules.c option_table.c option_values.c options.c
    pairs.c)
