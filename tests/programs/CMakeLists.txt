# Programs and plugins that the pytest tests run. They see the public headers alone.
add_executable(embedded_training embedded_training.c)
target_link_libraries(embedded_training PRIVATE trainwright)

add_library(tw_provider_incomplete MODULE incomplete_provider.c)
target_link_libraries(tw_provider_incomplete PRIVATE tw_headers ${CMAKE_DL_LIBS})
target_compile_definitions(tw_provider_incomplete PRIVATE
    TW_CPU_PLUGIN="$<TARGET_FILE:tw_provider_cpu>")

set_target_properties(embedded_training tw_provider_incomplete PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/tests>
    LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/tests>)
