tw_add_test_library(tw_test_data_files files.c)

foreach(suite data_formats data_records data_sources data_loader data_conversion data_memory
              data_expansion)
    tw_add_suite(${suite} tw_test_data_files)
endforeach()
tw_add_suite(prefetcher tw_test_data_files)
tw_add_suite(shuffle)
