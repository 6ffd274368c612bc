add_library(tw_fuzz_targets STATIC
    arrays.c
    fuzz.c
    packing.c
    target_checkpoint.c
    target_csv.c
    target_idx.c
    target_npy.c
    target_options.c
    target_records.c
    target_safetensors.c
    target_sharding.c
    training.c)
target_link_libraries(tw_fuzz_targets PUBLIC tw_core)
target_compile_definitions(tw_fuzz_targets PRIVATE TW_TEST_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

if(TW_BUILD_TESTS)
    tw_add_suite(fuzz_regressions tw_fuzz_targets)
endif()

if(TW_FUZZ)
    add_executable(fuzzer main.c heap_mappings.c)
    target_link_libraries(fuzzer PRIVATE tw_fuzz_targets)
    target_link_options(fuzzer PRIVATE -fsanitize=fuzzer
        LINKER:--wrap=tw_mapping_open,--wrap=tw_mapping_close,--wrap=tw_mapping_evict)
    set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
