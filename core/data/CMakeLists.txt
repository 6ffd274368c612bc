pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET GLOBAL libzip)
find_package(Threads REQUIRED)
target_link_libraries(tw_core PUBLIC ${CMAKE_THREAD_LIBS_INIT} PkgConfig::ZLIB PkgConfig::LIBZIP)

# libcsv has no pkg-config file.
find_path(TW_CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(TW_CSV_LIBRARY csv REQUIRED)
target_include_directories(tw_core SYSTEM PRIVATE ${TW_CSV_INCLUDE_DIR})
target_link_libraries(tw_core PUBLIC ${TW_CSV_LIBRARY})

target_sources(tw_core PRIVATE
    array.c
    convert.c
    csv.c
    csv_classes.c
    csv_columns.c
    csv_feeds.c
    csv_layout.c
    csv_number.c
    csv_rows.c
    csv_schema.c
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
    prefetcher.c
    reader.c
    record.c
    record_folder.c
    safetensors.c
    shuffle.c
    tokens.c)
