# tw_add_cpu_suite(NAME [SOURCES...]) is tw_add_suite with the plugin and conform.h at hand.
function(tw_add_cpu_suite name)
    tw_add_suite(${name} conform.c ${ARGN})
    add_dependencies(test_${name} tw_provider_cpu)
endfunction()

find_package(OpenMP REQUIRED COMPONENTS C)
tw_add_cpu_suite(dnn_matmul direct.c)
target_link_libraries(test_dnn_matmul PRIVATE OpenMP::OpenMP_C)
tw_add_cpu_suite(dnn_windows direct.c windows.c)
if(TARGET OneDNN::OneDNN)
    tw_add_cpu_suite(dnn_onednn direct.c windows.c)
    target_link_libraries(test_dnn_onednn PRIVATE OneDNN::OneDNN)
endif()

tw_add_cpu_suite(cpu_provider)

find_package(OpenMP REQUIRED COMPONENTS C)
foreach(kernels elementwise reductions movement composites)
    tw_add_cpu_suite(cpu_${kernels} sweep.c)
    target_link_libraries(test_cpu_${kernels} PRIVATE OpenMP::OpenMP_C)
endforeach()
