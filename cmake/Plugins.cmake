# Plugins are optional, each with a switch TW_PLUGIN_<NAME> and a line in a summary.

# Sorts pairs of a dependency and its Debian package by <dependency>_FOUND. Sets the caller's
# `found` and `missing` to names for a message, and `remedy` to how to get the missing ones.
function(tw_sort_dependencies)
    set(found "")
    set(missing "")
    set(packages "")
    while(ARGN)
        list(POP_FRONT ARGN dependency package)
        if(${dependency}_FOUND)
            string(STRIP "${dependency} ${${dependency}_VERSION}" description)
            list(APPEND found ${description})
        else()
            list(APPEND missing ${dependency})
            list(APPEND packages ${package})
        endif()
    endwhile()
    list(JOIN found ", " found)
    list(JOIN missing ", " missing)
    list(JOIN packages " " packages)
    set(found "${found}" PARENT_SCOPE)
    set(missing "${missing}" PARENT_SCOPE)
    set(remedy "on Debian or Ubuntu, install ${packages}" PARENT_SCOPE)
endfunction()

function(tw_note_plugin name outcome)
    set_property(GLOBAL APPEND_STRING PROPERTY TW_PLUGIN_SUMMARY "\n  ${name}: ${outcome}")
endfunction()

# tw_add_plugin(KIND NAME NEEDS DEPENDENCY PACKAGE... [PREFERS DEPENDENCY PACKAGE...]
#               [FROM REPOSITORY])
#
# Defines the target tw_KIND_NAME, without sources, unless the switch is off or something that it
# needs is missing. Its file, libtrainwright-KIND-NAME.so, exports tw_KIND_entry alone and is
# installed beside the library. Look for each dependency first, without REQUIRED; PACKAGE is the
# Debian package that provides it. FROM says where the needed ones are, if not in Debian itself.
function(tw_add_plugin kind name)
    cmake_parse_arguments(PARSE_ARGV 2 plugin "" FROM "NEEDS;PREFERS")
    string(TOUPPER TW_PLUGIN_${name} switch)
    set(${switch} AUTO CACHE STRING "Build the ${name} plugin: ON, OFF, or AUTO if it can be built")
    set_property(CACHE ${switch} PROPERTY STRINGS AUTO ON OFF)
    string(TOUPPER "${${switch}}" choice)
    if(NOT choice MATCHES "^(AUTO|ON|YES|TRUE|1|OFF|NO|FALSE|0)$")
        message(FATAL_ERROR "${switch} is '${${switch}}', but must be AUTO, ON or OFF")
    elseif(NOT choice)
        tw_note_plugin(${name} "not built, because ${switch} is OFF")
        return()
    endif()

    tw_sort_dependencies(${plugin_NEEDS})
    if(plugin_FROM)
        string(APPEND remedy " from ${plugin_FROM}")
    endif()
    if(missing AND choice STREQUAL AUTO)
        tw_note_plugin(${name} "not built, because it needs ${missing} (${remedy})")
        return()
    elseif(missing)
        message(FATAL_ERROR "${switch} is ON, but the plugin needs ${missing} (${remedy})")
    endif()

    tw_sort_dependencies(${plugin_NEEDS} ${plugin_PREFERS})
    if(missing)
        tw_note_plugin(${name} "built with ${found}, but without ${missing} (${remedy})")
    else()
        tw_note_plugin(${name} "built with ${found}")
    endif()

    set(target tw_${kind}_${name})
    add_library(${target} MODULE)
    target_link_libraries(${target} PRIVATE trainwright::provider)
    tw_export_only(${target} tw_${kind}_entry)
    # Once installed, it goes on finding the very libraries that it was linked with.
    set_target_properties(${target} PROPERTIES
        OUTPUT_NAME trainwright-${kind}-${name}
        INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
endfunction()

function(tw_print_plugin_summary)
    get_property(summary GLOBAL PROPERTY TW_PLUGIN_SUMMARY)
    message(NOTICE "Trainwright's plugins:${summary}")
endfunction()
