tw_add_suite(parameters)
