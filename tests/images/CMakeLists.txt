tw_add_suite(orders)
add_dependencies(test_orders tw_provider_cpu)

find_package(OpenMP REQUIRED COMPONENTS C)
foreach(suite channel_norms max_pool winograd)
    tw_add_suite(${suite} ../cpu/conform.c ../cpu/direct.c ../cpu/sweep.c ../cpu/windows.c)
    add_dependencies(test_${suite} tw_provider_cpu)
    target_link_libraries(test_${suite} PRIVATE OpenMP::OpenMP_C)
endforeach()
