add_executable(tw_command
    arguments.c check_provider.c check_summary.c commands.c completion.c console.c devices.c eval.c
    help.c inspect.c inspect_mesh.c inspect_plan.c load.c main.c manual.c mishap.c ops.c
    option_text.c profile.c progress.c reference.c report.c run.c table.c train.c)
target_link_libraries(tw_command PRIVATE trainwright PkgConfig::JANSSON m)
set_target_properties(tw_command PROPERTIES OUTPUT_NAME trainwright)

# completion.c holds the script's text.
file(READ completion.sh digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
file(CONFIGURE OUTPUT completion_bytes.inc CONTENT "${bytes}\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS completion.sh)
target_include_directories(tw_command PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
