# The arithmetic is optimized in every build type, since whole models run through it.
add_library(tw_stand_in_library_support STATIC library.c numbers.c real_library.c)
target_include_directories(tw_stand_in_library_support PUBLIC .)
target_compile_options(tw_stand_in_library_support PRIVATE -O3)
target_link_libraries(tw_stand_in_library_support
    PUBLIC tw_stand_in_driver tw_cuda_headers ${CMAKE_DL_LIBS} m)

# tw_add_library_stand_in(TARGET NAME MAJOR SOURCES...) builds tests/cuda/libNAME.so.MAJOR, which
# forwards its descriptor functions to the real library of that name.
function(tw_add_library_stand_in target name major)
    find_file(real_library lib${name}.so.${major} PATHS ${TW_CUDA_LIBRARY_FOLDERS}
              NO_DEFAULT_PATH NO_CACHE REQUIRED)
    tw_add_stand_in(${target} ${name} ${major} ${ARGN})
    target_link_libraries(${target} PRIVATE tw_stand_in_library_support)
    cmake_path(GET real_library PARENT_PATH real_folder)
    target_compile_definitions(${target} PRIVATE
        TW_REAL_LIBRARY="${real_library}" TW_REAL_FOLDER="${real_folder}")
    set_target_properties(${target} PROPERTIES TW_REAL_LIBRARY ${real_library})
    target_compile_options(${target} PRIVATE -O2)
endfunction()
