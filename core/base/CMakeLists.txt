target_sources(tw_core PRIVATE
    arena.c context.c file.c map.c number.c scalar.c shape.c status.c tensor.c text.c)
