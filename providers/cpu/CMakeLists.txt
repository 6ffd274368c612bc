find_package(OpenMP REQUIRED COMPONENTS C)

add_library(tw_provider_cpu MODULE
    provider.c device.c kernels.c parallel.c walk.c
    copy.c)
set_target_properties(tw_provider_cpu PROPERTIES OUTPUT_NAME trainwright-provider-cpu)
target_include_directories(tw_provider_cpu PRIVATE .)
target_link_libraries(tw_provider_cpu PRIVATE tw_headers OpenMP::OpenMP_C m)
# Unloading OpenMP under its idle threads crashes, so the plugin stays mapped.
target_link_options(tw_provider_cpu PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)

add_subdirectory(dnn)
