# A call in a job's list gives only the fields that it needs.
add_compile_options(-Wno-missing-field-initializers)

# tw_add_stand_in(TARGET SOURCE [FUNCTIONS...]) builds replacements for functions. The linker sends
# the core's calls of those that are listed to __wrap_FUNCTION.
function(tw_add_stand_in target source)
    add_library(${target} OBJECT ${source})
    target_link_libraries(${target} PRIVATE tw_test_support)
    list(TRANSFORM ARGN PREPEND LINKER:--wrap= OUTPUT_VARIABLE options)
    target_link_options(${target} INTERFACE ${options})
endfunction()

tw_add_stand_in(tw_test_heap heap.c)
target_compile_options(tw_test_heap PRIVATE -fno-sanitize=all -fno-builtin)
tw_add_stand_in(tw_test_address_space address_space.c mmap pthread_create)
tw_add_stand_in(tw_test_disk disk.c
    open openat mkostemp write fsync fdatasync close rename renameat mkdir truncate fopen fileno)
tw_add_stand_in(tw_test_small_scale small_scale.c tw_prefetcher_pays tw_model_write)

tw_add_test_library(tw_test_jobs inputs.c job.c outputs.c resources.c sweep.c)
target_link_libraries(tw_test_jobs PUBLIC tw_test_data_files)

tw_add_suite(allocation_faults tw_test_jobs tw_test_heap tw_test_address_space tw_test_small_scale)
tw_add_suite(write_faults tw_test_jobs tw_test_heap tw_test_disk tw_test_small_scale)
tw_add_suite(long_runs tw_test_jobs tw_test_heap tw_test_small_scale)
tw_add_suite(threads tw_test_jobs tw_test_small_scale)

foreach(suite allocation_faults write_faults long_runs threads)
    # ThreadSanitizer runs on the reference device alone.
    if(NOT TW_SANITIZE STREQUAL thread)
        add_dependencies(test_${suite} tw_provider_cpu)
    endif()
endforeach()
