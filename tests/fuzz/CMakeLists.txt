add_library(tw_fuzz_targets STATIC
    arrays.c
    fuzz.c
    model/metered_device.c
    model/options.c
    packing.c
    target_checkpoint.c
    target_csv.c
    target_idx.c
    target_model.c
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

# Every test build has these too, so that the compiler's warnings and clang-tidy reach them.
add_library(tw_fuzz_main OBJECT main.c heap_mappings.c)
add_library(tw_fuzz_mutator OBJECT
    model/draft.c model/hooks.c model/mutate_nodes.c model/mutate_tensors.c model/mutator.c)
target_link_libraries(tw_fuzz_main PRIVATE tw_core)
target_link_libraries(tw_fuzz_mutator PRIVATE tw_core)

if(TW_FUZZ)
    add_executable(fuzzer $<TARGET_OBJECTS:tw_fuzz_main>)
    # libFuzzer takes a program's own mutator for every target, so the model's has one to itself.
    add_executable(model_fuzzer $<TARGET_OBJECTS:tw_fuzz_main> $<TARGET_OBJECTS:tw_fuzz_mutator>)
    foreach(program fuzzer model_fuzzer)
        target_link_libraries(${program} PRIVATE tw_fuzz_targets ${TW_FUZZ_CORE} tw_core)
        target_link_options(${program} PRIVATE -fsanitize=fuzzer
            LINKER:--wrap=tw_mapping_open,--wrap=tw_mapping_close,--wrap=tw_mapping_evict)
        set_target_properties(${program} PROPERTIES
            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    endforeach()
endif()

# Compiling all of the core again is most of what a short run would cost. With the archive of a
# sanitized build of the same sources, only the parsers are, and their objects take precedence.
set(TW_FUZZ_CORE "" CACHE FILEPATH "A libtw_core.a from which the fuzzer takes all but the parsers")
if(TW_FUZZ AND TW_FUZZ_CORE)
    get_target_property(parsers tw_core SOURCES)
    list(FILTER parsers INCLUDE REGEX
         "/core/(checkpoint|data|onnx|options)/|/(sharding_text|training_record)\\.c$")
    set_target_properties(tw_core PROPERTIES SOURCES "${parsers}")
    target_sources(fuzzer PRIVATE $<TARGET_OBJECTS:tw_core>)
    target_sources(model_fuzzer PRIVATE $<TARGET_OBJECTS:tw_core>)
endif()
