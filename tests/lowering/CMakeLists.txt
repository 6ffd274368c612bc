foreach(suite driver gradients indexing modes norms optional_outputs ops)
    tw_add_suite(lowering_${suite} fixture.c)
endforeach()

foreach(suite branches functions loops sequences)
    tw_add_suite(lowering_${suite} fixture.c nesting.c)
endforeach()
