find_package(OpenMP REQUIRED COMPONENTS C)

tw_add_suite(cpu_attention ../cpu/conform.c ../cpu/sweep.c)
target_link_libraries(test_cpu_attention PRIVATE OpenMP::OpenMP_C)
add_dependencies(test_cpu_attention tw_provider_cpu)

tw_add_suite(cpu_attention_launch)
add_dependencies(test_cpu_attention_launch tw_provider_cpu)
