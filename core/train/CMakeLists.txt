target_sources(tw_core PRIVATE option_file.c option_table.c option_values.c options.c)
