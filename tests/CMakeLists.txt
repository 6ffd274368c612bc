pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

add_library(tw_test_support STATIC
    support/conform.c support/faults.c support/graphs.c support/mock.c support/mock_streams.c
    support/models.c support/suite.c)
target_link_libraries(tw_test_support PUBLIC tw_core PkgConfig::CHECK)
target_compile_definitions(tw_test_support PUBLIC
    TW_TEST_PLUGIN_FOLDER="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}"
    TW_TEST_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

# tw_add_test_library(TARGET SOURCES...) builds once what several suites share.
function(tw_add_test_library target)
    add_library(${target} STATIC ${ARGN})
    target_link_libraries(${target} PUBLIC tw_test_support)
endfunction()

# Each suite links the whole core, which gold does in a third of the default linker's time.
include(CheckLinkerFlag)
check_linker_flag(C -fuse-ld=gold TW_HAS_GOLD)

# tw_add_suite(NAME [LIBRARIES...]) builds test_NAME.c as one CTest test.
function(tw_add_suite name)
    add_executable(test_${name} test_${name}.c)
    target_link_libraries(test_${name} PRIVATE ${ARGN} tw_test_support)
    if(TW_HAS_GOLD)
        target_link_options(test_${name} PRIVATE -fuse-ld=gold)
    endif()
    set_target_properties(test_${name} PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_test(NAME ${name} COMMAND test_${name})
endfunction()

foreach(area base compiler ops lowering onnx cpu data options parameters checkpoint train programs
             patterns linear_loss plugins ranks shard endurance)
    add_subdirectory(${area})
endforeach()
if(TARGET tw_provider_cuda)
    add_subdirectory(cuda)
endif()
