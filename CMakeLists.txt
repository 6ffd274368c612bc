cmake_minimum_required(VERSION 3.22)
# The Python package takes its version from here too.
project(trainwright VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "A training runtime for ONNX models")

option(TW_BUILD_TESTS "Build the test suites (needs Check)" OFF)
option(TW_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(TW_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(cmake/CompilerSettings.cmake)
include(cmake/Exports.cmake)
include(cmake/Plugins.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Protobuf.cmake)

# The public headers, which are all that the command, the examples and plugins may include.
add_library(tw_headers INTERFACE)
add_library(trainwright::provider ALIAS tw_headers)
target_include_directories(tw_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

add_subdirectory(core)
add_subdirectory(ops)
add_subdirectory(plugins/conformance)
add_subdirectory(providers/cpu)
add_subdirectory(providers/cuda)
add_subdirectory(collectives/cases)
add_subdirectory(collectives/mpi)
add_subdirectory(collectives/nccl)
add_subdirectory(cli)

# scikit-build-core sets SKBUILD for whichever project it builds, which may only include this one.
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
    add_subdirectory(examples/bert)
    include(cmake/Wheel.cmake)
else()
    add_subdirectory(plugins/example)
    add_subdirectory(examples)
    add_subdirectory(bench)
    include(cmake/Install.cmake)
    if(PROJECT_IS_TOP_LEVEL)
        include(cmake/Packages.cmake)
    endif()
endif()
tw_print_plugin_summary()

if(TW_BUILD_TESTS)
    if(NOT TARGET tw_provider_cpu)
        message(FATAL_ERROR "The tests need the cpu plugin; build it, or set TW_BUILD_TESTS to OFF")
    endif()
    enable_testing()
    add_subdirectory(tests)
endif()
