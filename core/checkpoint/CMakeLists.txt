target_sources(tw_core PRIVATE checkpoint.c folder.c series.c variable_file.c)
