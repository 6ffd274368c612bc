find_package(OpenMP REQUIRED COMPONENTS C)

foreach(name elementary row_norms)
    tw_add_suite(cpu_${name} ../cpu/conform.c ../cpu/sweep.c)
    add_dependencies(test_cpu_${name} tw_provider_cpu)
    target_link_libraries(test_cpu_${name} PRIVATE OpenMP::OpenMP_C)
endforeach()
