# The headers, the library with its plugin beside it, and the command.
include(GNUInstallDirs)

file(RELATIVE_PATH command_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tw_command PROPERTIES INSTALL_RPATH $ORIGIN/${command_to_library})
# The plugin must go on finding the OpenMP build of OpenBLAS that it was linked with.
set_target_properties(tw_provider_cpu PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS trainwright tw_provider_cpu tw_command LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/trainwright TYPE INCLUDE)
