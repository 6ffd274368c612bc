option(TW_USE_ONEDNN "Use oneDNN where it is installed" ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
find_package(OpenBLAS REQUIRED)
if(TW_USE_ONEDNN)
    find_package(OneDNN 2.6)
endif()

target_sources(tw_provider_cpu PRIVATE
    dnn.c kernel.c problem.c stage.c strides.c thin_matmul.c general/gemm.c general/matmul.c)
include(windows.cmake)
target_link_libraries(tw_provider_cpu PRIVATE OpenBLAS::OpenBLAS)

if(OneDNN_FOUND)
    target_sources(tw_provider_cpu PRIVATE onednn/engine.c onednn/matmul.c onednn/sequence.c)
    target_compile_definitions(tw_provider_cpu PRIVATE TW_HAS_ONEDNN=1)
    target_link_libraries(tw_provider_cpu PRIVATE OneDNN::OneDNN)
    message(STATUS "The CPU provider uses oneDNN ${OneDNN_VERSION} and OpenBLAS")
else()
    target_compile_definitions(tw_provider_cpu PRIVATE TW_HAS_ONEDNN=0)
    message(STATUS "The CPU provider uses OpenBLAS alone; oneDNN makes convolution faster")
endif()
