add_subdirectory(primitives)
add_subdirectory(composites)
add_subdirectory(onnx)
