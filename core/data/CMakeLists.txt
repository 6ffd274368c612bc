pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET GLOBAL libzip)
target_link_libraries(tw_core PUBLIC PkgConfig::ZLIB PkgConfig::LIBZIP)

target_sources(tw_core PRIVATE
    array.c
    convert.c
    data_file.c
    dataset.c
    fit.c
    gzip.c
    idx.c
    loader.c
    match.c
    normalization.c
    npy.c
    npy_header.c
    npz.c
    reader.c
    shuffle.c)
