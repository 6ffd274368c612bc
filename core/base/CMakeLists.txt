target_sources(tw_core PRIVATE
    arena.c context.c file.c format.c json.c json_parser.c map.c number.c scalar.c shape.c size.c
    status.c tensor.c text.c utf8.c)
