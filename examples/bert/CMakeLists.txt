add_executable(trainwright-bert batches.c errors.c flags.c main.c schedule.c setup.c)
target_link_libraries(trainwright-bert PRIVATE trainwright m)
