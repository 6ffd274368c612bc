# The programs that scripts/bench measures with. They are not installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY_RELEASE ${CMAKE_CURRENT_BINARY_DIR})

find_package(OpenMP QUIET COMPONENTS C)
if(OpenMP_FOUND)
    add_executable(bandwidth bandwidth.c timing.c)
    target_link_libraries(bandwidth PRIVATE OpenMP::OpenMP_C)
endif()

add_executable(changing-lengths changing_lengths.c timing.c)
target_link_libraries(changing-lengths PRIVATE trainwright)

add_executable(stage-times stage_times.c timing.c)
target_link_libraries(stage-times PRIVATE trainwright)

add_executable(step-time step_time.c timing.c)
target_link_libraries(step-time PRIVATE trainwright)

# The floor is oneDNN's even if the provider is built without it.
find_package(OneDNN 2.6 QUIET)
if(OneDNN_FOUND)
    add_executable(matmul-rate matmul_rate.c timing.c)
    target_include_directories(matmul-rate PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(matmul-rate PRIVATE OneDNN::OneDNN)
endif()

if(TARGET tw_collectives_mpi)
    find_package(MPI QUIET COMPONENTS C)
    add_executable(all-reduce all_reduce.c)
    target_link_libraries(all-reduce PRIVATE tw_headers MPI::MPI_C ${CMAKE_DL_LIBS})
endif()

# For scripts/gpu-check.
if(TARGET tw_collectives_nccl)
    add_executable(train-by-id gpu/train_by_id.c gpu/id_file.c)
    target_link_libraries(train-by-id PRIVATE trainwright)

    add_executable(check-nccl gpu/check_nccl.c gpu/id_file.c)
    target_link_libraries(check-nccl PRIVATE tw_test_collective_cases ${CMAKE_DL_LIBS})
    add_dependencies(check-nccl tw_provider_cuda tw_collectives_nccl)
endif()
