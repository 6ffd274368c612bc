find_package(OpenMP REQUIRED COMPONENTS C)
tw_add_cpu_suite(linear_loss_kernels heads.c)
target_link_libraries(test_linear_loss_kernels PRIVATE OpenMP::OpenMP_C)

tw_add_cpu_suite(loss_gradient_pass heads.c)
