add_executable(mnist-example train.c)
target_link_libraries(mnist-example PRIVATE trainwright)
