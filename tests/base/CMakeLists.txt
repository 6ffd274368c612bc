tw_add_test_library(tw_test_base_files files.c)

tw_add_suite(containers)
tw_add_suite(file tw_test_base_files)
tw_add_suite(scalar)
tw_add_suite(status)
tw_add_suite(tensor)
tw_add_suite(json_parser)
