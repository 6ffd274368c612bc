tw_add_cpu_isa_source(products.c)
