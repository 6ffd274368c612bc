pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(TW_PROTOC_C protoc-c REQUIRED)

add_custom_command(
    OUTPUT onnx.pb-c.c onnx.pb-c.h
    COMMAND ${TW_PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
            --c_out=${CMAKE_CURRENT_BINARY_DIR} onnx.proto
    DEPENDS onnx.proto
    VERBATIM)

# Generated code is a library of its own, so that our warnings stay off it.
add_library(tw_onnx_proto STATIC onnx.pb-c.c onnx.pb-c.h)
target_compile_options(tw_onnx_proto PRIVATE -w)
target_include_directories(tw_onnx_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tw_onnx_proto PUBLIC PkgConfig::PROTOBUF_C)
target_link_libraries(tw_core PUBLIC tw_onnx_proto)

target_sources(tw_core PRIVATE
    data_names.c edit.c elements.c index.c inference.c lookup.c model.c order.c parts.c storage.c uses.c
    wire.c write.c)
