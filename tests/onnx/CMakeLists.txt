tw_add_suite(onnx_graph samples.c)
tw_add_suite(onnx_load samples.c)
tw_add_suite(onnx_tensors samples.c)
tw_add_suite(onnx_write samples.c ../base/files.c)
