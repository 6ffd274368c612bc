foreach(suite algebra attention gelu losses norms sweep)
    tw_add_suite(pattern_${suite} spelling.c)
endforeach()
add_dependencies(test_pattern_attention tw_provider_cpu)
