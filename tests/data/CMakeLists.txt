foreach(suite data_formats data_sources data_loader data_conversion data_memory)
    tw_add_suite(${suite} files.c)
endforeach()
tw_add_suite(shuffle)
