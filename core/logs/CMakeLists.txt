add_custom_command(
    OUTPUT event.pb-c.c event.pb-c.h
    COMMAND ${TW_PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
            --c_out=${CMAKE_CURRENT_BINARY_DIR} event.proto
    DEPENDS event.proto
    VERBATIM)
add_library(tw_event_proto STATIC event.pb-c.c event.pb-c.h)
target_compile_options(tw_event_proto PRIVATE -w)
target_include_directories(tw_event_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tw_event_proto PUBLIC PkgConfig::PROTOBUF_C)
target_link_libraries(tw_core PUBLIC tw_event_proto)

target_sources(tw_core PRIVATE
    csv_log.c event_log.c)
