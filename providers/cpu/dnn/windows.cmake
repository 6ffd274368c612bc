# The sources of convolution and pooling.
target_sources(tw_provider_cpu PRIVATE
    window_methods.c general/conv.c general/geometry.c general/pool.c max_pool/gradient.c
    winograd/conv.c winograd/tiling.c winograd/weight_gradient.c)
tw_add_cpu_isa_source(max_pool/route.c)
tw_add_cpu_isa_source(winograd/transforms.c)
if(OneDNN_FOUND)
    target_sources(tw_provider_cpu PRIVATE onednn/conv.c onednn/pool.c onednn/window.c)
endif()
