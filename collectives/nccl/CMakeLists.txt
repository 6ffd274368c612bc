# NCCL is loaded at run time, so the build needs its header alone.
if(TARGET tw_provider_cuda)
    set(cuda-plugin_FOUND TRUE)
endif()
if(TARGET tw_nccl_headers)
    set(NCCL_FOUND TRUE)
    get_target_property(NCCL_VERSION tw_nccl_headers TW_VERSION)
endif()
tw_add_plugin(collectives nccl NEEDS cuda-plugin cuda-toolkit NCCL libnccl-dev
    FROM "NVIDIA's repository, or see docs/nccl.md")
if(NOT TARGET tw_collectives_nccl)
    return()
endif()

target_sources(tw_collectives_nccl PRIVATE
    calls.c communicator.c ending.c gpu.c nccl_library.c operation.c plugin.c staging.c waiting.c)
target_link_libraries(tw_collectives_nccl PRIVATE tw_nccl_headers tw_cuda_loader m pthread)
# A thread that is stuck in NCCL outlasts every communicator.
target_link_options(tw_collectives_nccl PRIVATE LINKER:-z,nodelete)
