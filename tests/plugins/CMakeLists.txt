# Plugins for tests, which see the public headers alone, and the suites that load them.

add_library(tw_test_wrapper STATIC wrapper.c)
target_include_directories(tw_test_wrapper PUBLIC .)
target_link_libraries(tw_test_wrapper PUBLIC tw_headers PRIVATE ${CMAKE_DL_LIBS} pthread)
target_compile_definitions(tw_test_wrapper PRIVATE
    TW_TEST_PLUGIN_FOLDER="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")

# tw_add_test_plugin(NAME SOURCES... [WRAPS PROVIDER]) builds the target tw_provider_NAME, whose file
# is tests/libtrainwright-provider-NAME.so in the build folder. WRAPS links it with wrapper.h's
# functions, and builds the provider that it wraps first.
function(tw_add_test_plugin name)
    cmake_parse_arguments(PARSE_ARGV 1 plugin "" WRAPS "")
    set(target tw_provider_${name})
    add_library(${target} MODULE ${plugin_UNPARSED_ARGUMENTS})
    target_link_libraries(${target} PRIVATE tw_headers)
    set_target_properties(${target} PROPERTIES
        OUTPUT_NAME trainwright-provider-${name}
        LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/tests>)
    if(plugin_WRAPS)
        target_link_libraries(${target} PRIVATE tw_test_wrapper)
        add_dependencies(${target} tw_provider_${plugin_WRAPS})
    endif()
endfunction()

tw_add_test_plugin(faulty faulty.c WRAPS example)
tw_add_test_plugin(incomplete incomplete.c WRAPS cpu)
tw_add_test_plugin(primitives primitives.c WRAPS cpu)
tw_add_test_plugin(relay relay.c)

# Neither of these plugins can be loaded: one does not find the driver, and one does not name it.
add_library(tw_test_driver SHARED driver.c)
target_link_libraries(tw_test_driver PRIVATE tw_headers)
set_target_properties(tw_test_driver PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/tests>)
tw_add_test_plugin(dependent dependent.c)
target_link_libraries(tw_provider_dependent PRIVATE tw_test_driver)
set_target_properties(tw_provider_dependent PROPERTIES SKIP_BUILD_RPATH ON)
tw_add_test_plugin(unlinked dependent.c)

tw_add_test_library(tw_test_training flaky.c training.c)
target_link_libraries(tw_test_training PUBLIC tw_test_calls)
target_compile_definitions(tw_test_training PUBLIC
    TW_TEST_OWN_PLUGIN_FOLDER="${PROJECT_BINARY_DIR}/tests"
    TW_TEST_DRIVER="$<TARGET_FILE:tw_test_driver>"
    TW_TEST_LIBRARY="$<TARGET_FILE:trainwright>")

foreach(name plugin_homes plugin_loading plugin_failures plugin_lifetimes)
    tw_add_suite(${name} tw_test_training)
    add_dependencies(test_${name} tw_provider_example tw_provider_relay)
endforeach()
add_dependencies(test_plugin_loading tw_provider_dependent tw_provider_unlinked)
add_dependencies(test_plugin_lifetimes trainwright tw_provider_cpu)

tw_add_suite(conformance)
add_dependencies(test_conformance tw_provider_example)

tw_add_test_library(tw_test_wrapped_kernel wrapped_kernel.c)
add_dependencies(tw_test_wrapped_kernel tw_provider_cpu)
tw_add_suite(kernel_cases tw_test_wrapped_kernel)
tw_add_suite(kernel_generators tw_test_wrapped_kernel)
