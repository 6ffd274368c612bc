tw_add_suite(options)
tw_add_suite(option_file)
tw_add_suite(groups)
