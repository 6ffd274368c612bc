tw_add_suite(orders)
add_dependencies(test_orders tw_provider_cpu)

find_package(OpenMP REQUIRED COMPONENTS C)
tw_add_suite(winograd ../cpu/conform.c ../cpu/direct.c ../cpu/sweep.c ../cpu/windows.c)
add_dependencies(test_winograd tw_provider_cpu)
target_link_libraries(test_winograd PRIVATE OpenMP::OpenMP_C)
