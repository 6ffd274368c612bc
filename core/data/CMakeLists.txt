find_package(Threads REQUIRED)
target_link_libraries(tw_core PUBLIC ${CMAKE_THREAD_LIBS_INIT} PkgConfig::ZLIB PkgConfig::LIBZIP)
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
    csv_text.c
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
    spool.c
    tokens.c
    wide_text.c)
