# Programs and plugins for the pytest tests. They see the public headers alone.

# Its test compiles it again, against the installed library.
add_library(embedded_training OBJECT embedded_training.c)
target_link_libraries(embedded_training PRIVATE tw_headers)

add_library(tw_provider_incomplete MODULE incomplete_provider.c)
target_link_libraries(tw_provider_incomplete PRIVATE tw_headers ${CMAKE_DL_LIBS})
target_compile_definitions(tw_provider_incomplete PRIVATE
    TW_CPU_PLUGIN="$<TARGET_FILE:tw_provider_cpu>")

set_target_properties(tw_provider_incomplete PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/tests>)
