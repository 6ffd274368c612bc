# tw_add_cpu_suite(NAME [SOURCES...]) is tw_add_suite with the plugin and conform.h at hand.
function(tw_add_cpu_suite name)
    tw_add_suite(${name} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/conform.c ${ARGN})
    add_dependencies(test_${name} tw_provider_cpu)
endfunction()

find_package(OpenMP REQUIRED COMPONENTS C)
tw_add_cpu_suite(dnn_matmul direct.c)
target_link_libraries(test_dnn_matmul PRIVATE OpenMP::OpenMP_C)
tw_add_cpu_suite(dnn_fused_matmul sweep.c)
target_link_libraries(test_dnn_fused_matmul PRIVATE OpenMP::OpenMP_C)
tw_add_cpu_suite(dnn_windows direct.c windows.c)

# Again with oneDNN's oldest code, and with fewer threads than the device was opened with.
foreach(suite dnn_matmul dnn_fused_matmul dnn_windows)
    add_test(NAME ${suite}_restricted COMMAND test_${suite})
    set_tests_properties(${suite}_restricted PROPERTIES
        ENVIRONMENT "ONEDNN_MAX_CPU_ISA=SSE41;OMP_THREAD_LIMIT=2")
endforeach()

if(TARGET OneDNN::OneDNN)
    tw_add_cpu_suite(dnn_onednn direct.c windows.c)
    target_link_libraries(test_dnn_onednn PRIVATE OneDNN::OneDNN)
endif()

tw_add_cpu_suite(cpu_provider)

foreach(kernels elementwise reductions movement composites norms)
    tw_add_cpu_suite(cpu_${kernels} sweep.c)
    target_link_libraries(test_cpu_${kernels} PRIVATE OpenMP::OpenMP_C)
endforeach()
