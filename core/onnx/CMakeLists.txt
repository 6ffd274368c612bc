tw_add_proto(onnx)
target_sources(tw_core PRIVATE
    data_names.c edit.c elements.c index.c inference.c lookup.c model.c order.c outline.c parts.c
    storage.c uses.c wire.c write.c)
