foreach(suite driver gradients modes ops)
    tw_add_suite(lowering_${suite} fixture.c)
endforeach()
