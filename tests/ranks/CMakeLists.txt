# Collectives plugins, and training over ranks that are threads.

find_package(Threads REQUIRED)

add_library(tw_collectives_threads MODULE
    threads/calls.c threads/communicators.c threads/links.c threads/loans.c threads/plugin.c
    threads/world.c)
target_link_libraries(tw_collectives_threads PRIVATE tw_test_elements Threads::Threads)
set_target_properties(tw_collectives_threads PROPERTIES
    OUTPUT_NAME trainwright-collectives-threads
    LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/tests>)

tw_add_test_library(tw_test_thread_ranks thread_ranks.c)
target_link_libraries(tw_test_thread_ranks PUBLIC Threads::Threads)
target_compile_definitions(tw_test_thread_ranks PRIVATE
    TW_TEST_THREADS_PLUGIN="$<TARGET_FILE:tw_collectives_threads>")
add_dependencies(tw_test_thread_ranks tw_collectives_threads)

if(TARGET tw_collectives_mpi)
    add_subdirectory(mpi)
endif()

add_library(tw_collectives_relay MODULE relay_plugin.c)
target_link_libraries(tw_collectives_relay PRIVATE tw_headers)
set_target_properties(tw_collectives_relay PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/tests>)
tw_add_suite(collectives_loading tw_test_thread_ranks)
target_compile_definitions(test_collectives_loading PRIVATE
    TW_TEST_RELAY="$<TARGET_FILE:tw_collectives_relay>")
add_dependencies(test_collectives_loading tw_collectives_relay tw_provider_example)

tw_add_suite(threads_plugin tw_test_thread_ranks tw_test_collective_cases)
tw_add_suite(worlds tw_test_thread_ranks)

tw_add_test_library(tw_test_members members.c mesh_scene.c pipeline_models.c)
target_link_libraries(tw_test_members PUBLIC tw_test_thread_ranks)
foreach(name joint_steps pipelines meshes mesh_reports)
    tw_add_suite(${name} tw_test_members)
endforeach()
