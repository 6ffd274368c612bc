# NVIDIA's libraries are loaded at run time, so the build needs their headers alone.
include(${PROJECT_SOURCE_DIR}/cmake/CudaHeaders.cmake)
tw_add_plugin(provider cuda NEEDS CUDA cuda-toolkit cuDNN libcudnn9-dev-cuda-13
    FROM "NVIDIA's repository, or see docs/cuda.md")
if(NOT TARGET tw_provider_cuda)
    return()
endif()

# What the nccl plugin shares, so that both find the same libraries.
add_library(tw_cuda_loader STATIC messages.c libraries/driver.c libraries/library.c)
target_include_directories(tw_cuda_loader PUBLIC .)
target_link_libraries(tw_cuda_loader PUBLIC trainwright::provider tw_cuda_headers ${CMAKE_DL_LIBS})

file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*.cu kernels/*.cuh kernels/*.h)
add_custom_command(
    OUTPUT embedded_files.c
    COMMAND ${CMAKE_COMMAND} "-DFILES=${kernel_files}" -DOUTPUT=embedded_files.c
            -P ${CMAKE_CURRENT_SOURCE_DIR}/modules/embed.cmake
    DEPENDS ${kernel_files} modules/embed.cmake
    VERBATIM)

target_sources(tw_provider_cuda PRIVATE
    provider.c buffers.c device.c kernel_table.c launch.c layouts.c routine.c settings.c streams.c
    libraries/nvrtc.c
    modules/compile.c modules/disk_cache.c modules/modules.c modules/source.c
    embedded_files.c)
target_link_libraries(tw_provider_cuda PRIVATE tw_cuda_loader PkgConfig::ZLIB m pthread)
# The driver's threads and exit handlers outlast every device, so the plugin stays mapped too.
target_link_options(tw_provider_cuda PRIVATE LINKER:-z,nodelete)

add_subdirectory(elementwise)
add_subdirectory(reductions)
add_subdirectory(rows)
add_subdirectory(optimizers)
add_subdirectory(blas)
add_subdirectory(dnn)
