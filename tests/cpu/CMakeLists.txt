# tw_add_cpu_suite(NAME [SOURCES...]) is tw_add_suite with the plugin and conform.h at hand.
function(tw_add_cpu_suite name)
    tw_add_suite(${name} conform.c ${ARGN})
    add_dependencies(test_${name} tw_provider_cpu)
endfunction()
