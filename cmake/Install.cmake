# What `cmake --install` installs, apart from the plugins. Installed files refer to one another by
# relative paths alone, so the tree can be moved.
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH command_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tw_command PROPERTIES INSTALL_RPATH $ORIGIN/${command_to_library})
set_target_properties(tw_headers PROPERTIES EXPORT_NAME provider)

install(TARGETS tw_command COMPONENT runtime)
install(TARGETS trainwright tw_headers EXPORT trainwright
    LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/trainwright TYPE INCLUDE COMPONENT development)
install(FILES LICENSE README.md TYPE DOC COMPONENT runtime)
install(DIRECTORY docs TYPE DOC COMPONENT runtime)
# The tutorial's sources, where its links lead. A build made in that folder is left out.
install(DIRECTORY plugins/example DESTINATION ${CMAKE_INSTALL_DOCDIR}/plugins
    COMPONENT development PATTERN build EXCLUDE)

set(generated ${PROJECT_BINARY_DIR}/package)

# ---- The man page and the completion script, which the command prints ----

set(TW_HOST_COMMAND "" CACHE FILEPATH
    "In a cross build, a trainwright of the same version that runs on this machine")
if(TW_HOST_COMMAND)
    set(printer ${TW_HOST_COMMAND})
elseif(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
    set(printer ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:tw_command>)
endif()

# tw_install_printed(COMMAND FILE DESTINATION) installs what `trainwright COMMAND` prints.
function(tw_install_printed command file destination)
    set(output ${generated}/${file})
    # A run that fails must not leave a file that looks up to date.
    add_custom_command(
        OUTPUT ${output}
        COMMAND ${printer} ${command} > ${output}.part
        COMMAND ${CMAKE_COMMAND} -E rename ${output}.part ${output}
        DEPENDS tw_command trainwright ${TW_HOST_COMMAND}
        VERBATIM)
    add_custom_target(tw_${command} ALL DEPENDS ${output})
    install(FILES ${output} DESTINATION ${destination} COMPONENT runtime)
endfunction()

if(printer)
    tw_install_printed(manual trainwright.1 ${CMAKE_INSTALL_MANDIR}/man1)
    tw_install_printed(completion trainwright ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
else()
    message(NOTICE "The man page and the completion script are left out, because the command "
                   "cannot run here; set CMAKE_CROSSCOMPILING_EMULATOR or TW_HOST_COMMAND")
endif()

# ---- The CMake package ----

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/trainwright)
configure_package_config_file(cmake/trainwright-config.cmake.in
    ${generated}/trainwright-config.cmake
    INSTALL_DESTINATION ${package_folder}
    PATH_VARS CMAKE_INSTALL_LIBDIR
    NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(${generated}/trainwright-config-version.cmake
    COMPATIBILITY SameMajorVersion)

install(FILES ${generated}/trainwright-config.cmake ${generated}/trainwright-config-version.cmake
    DESTINATION ${package_folder} COMPONENT development)
install(EXPORT trainwright NAMESPACE trainwright:: FILE trainwright-targets.cmake
    DESTINATION ${package_folder} COMPONENT development)

# ---- The pkg-config file ----

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX
    BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig OUTPUT_VARIABLE pkgconfig_to_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR
    BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE prefix_to_library)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
    BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE prefix_to_headers)
configure_file(cmake/trainwright.pc.in ${generated}/trainwright.pc @ONLY)
install(FILES ${generated}/trainwright.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
