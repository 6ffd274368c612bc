add_subdirectory(mnist)
add_subdirectory(bert)
