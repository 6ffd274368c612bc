add_subdirectory(mnist)
