add_library(tw_test_op_fixture STATIC fixture.c)
target_link_libraries(tw_test_op_fixture PUBLIC tw_test_support)

foreach(family registry elementwise views reductions windows indexing composites losses optimizers
        norms
        attention linear_loss)
    tw_add_suite(op_${family})
    target_link_libraries(test_op_${family} PRIVATE tw_test_op_fixture)
endforeach()
