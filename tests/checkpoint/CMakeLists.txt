tw_add_suite(checkpoint)
tw_add_suite(safetensors)
