target_sources(tw_core PRIVATE
    access.c arithmetic.c broadcast.c constants.c conv.c derivatives.c elementwise.c
    expressions.c identity.c indexing.c matmul.c opcodes.c pad.c philox.c pool.c random.c
    reduce.c reshape.c scan.c slice.c sort.c split.c transpose.c window.c)
