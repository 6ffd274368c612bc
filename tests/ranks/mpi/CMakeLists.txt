# The programs that test_mpi_plugin.py runs under mpirun.

find_package(MPI QUIET COMPONENTS C)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/tests>)

# The plugin once more, with pieces so small that a few kilobytes are cut as gigabytes would be,
# and without the code for particular processors.
get_target_property(sources tw_collectives_mpi SOURCES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/collectives/mpi/ REGEX "^[^/]")
add_library(tw_test_small_pieces MODULE ${sources})
target_link_libraries(tw_test_small_pieces PRIVATE tw_headers MPI::MPI_C Threads::Threads)
target_compile_definitions(tw_test_small_pieces PRIVATE TW_MPI_PIECE_BYTES=2048 TW_MPI_PORTABLE)
set_target_properties(tw_test_small_pieces PROPERTIES
    OUTPUT_NAME small-pieces
    LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/tests>)

add_executable(check_collectives check_collectives.c)
target_link_libraries(check_collectives PRIVATE tw_test_collective_cases ${CMAKE_DL_LIBS})
add_dependencies(check_collectives tw_collectives_mpi tw_test_small_pieces)

add_executable(mpi_application mpi_application.c)
target_link_libraries(mpi_application PRIVATE trainwright MPI::MPI_C)
add_dependencies(mpi_application tw_collectives_mpi tw_provider_cpu)
