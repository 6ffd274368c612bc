# The conformance cases of collectives plugins, which the tests and the GPU check both run.

add_library(tw_test_elements STATIC EXCLUDE_FROM_ALL elements.c)
target_include_directories(tw_test_elements INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(tw_test_elements PUBLIC tw_headers m)

add_library(tw_test_collective_cases STATIC EXCLUDE_FROM_ALL collective_cases.c trial.c)
target_link_libraries(tw_test_collective_cases PUBLIC tw_test_elements)
