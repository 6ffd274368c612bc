/* Prints oneDNN's GFLOP/s for each product, with the second operand in the layout that oneDNN likes
 * best and no time counted for putting it so.
 *
 * Usage: matmul-rate {f32|bf16} SECONDS MxKxN... */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "providers/cpu/dnn/onednn/versions.h"
#include "timing.h"

enum {
    OPERAND_COUNT = 3,
    HUGE_PAGE_BYTES = 2 << 20
};

typedef struct library {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_data_type_t type;
} library;

typedef struct product {
    dnnl_stream_t stream;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t operands[OPERAND_COUNT];
    void *elements[OPERAND_COUNT];
} product;

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "matmul-rate: %s\n", message);
    exit(EXIT_FAILURE);
}

static void check(dnnl_status_t status)
{
    if (status == dnnl_unimplemented)
        fail("oneDNN has no such product on this processor");
    if (status != dnnl_success)
        fail("a call of oneDNN failed");
}

/* Each pair of bytes is a bf16 from 0.5 to 2, and so each four are such an f32. Zeros would draw
 * less power, which lets some processors run faster. */
static void *random_elements(size_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, HUGE_PAGE_BYTES, bytes) != 0)
        fail("out of memory");
    madvise(memory, bytes, MADV_HUGEPAGE);
    uint16_t *halves = memory;
    for (size_t i = 0; i < bytes / sizeof *halves; i++)
        halves[i] = (uint16_t)(0x3f00 | (random() & 0xff));
    return memory;
}

static dnnl_primitive_desc_t describe(const library *dnn, int64_t m, int64_t k, int64_t n)
{
    const dnnl_dims_t dims[OPERAND_COUNT] = {{m, k}, {k, n}, {m, n}};
    const dnnl_format_tag_t layouts[OPERAND_COUNT] = {dnnl_ab, dnnl_format_tag_any, dnnl_ab};
    tw_own_format formats[OPERAND_COUNT];
    for (int i = 0; i < OPERAND_COUNT; i++)
        check(dnnl_memory_desc_create_with_tag(&formats[i], 2, dims[i], dnn->type, layouts[i]));

    dnnl_primitive_desc_t description;
    check(dnnl_matmul_primitive_desc_create(&description, dnn->engine, formats[0], formats[1], NULL,
                                            formats[2], NULL));
    for (int i = 0; i < OPERAND_COUNT; i++)
        dnnl_memory_desc_destroy(formats[i]);
    return description;
}

static product create_product(const library *dnn, int64_t m, int64_t k, int64_t n)
{
    const int roles[OPERAND_COUNT] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
    dnnl_primitive_desc_t description = describe(dnn, m, k, n);
    product result = {.stream = dnn->stream};
    check(dnnl_primitive_create(&result.primitive, description));
    for (int i = 0; i < OPERAND_COUNT; i++) {
        tw_format format =
            dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, roles[i]);
        result.elements[i] = random_elements(dnnl_memory_desc_get_size(format));
        result.operands[i].arg = roles[i];
        check(dnnl_memory_create(&result.operands[i].memory, format, dnn->engine,
                                 result.elements[i]));
    }
    dnnl_primitive_desc_destroy(description);
    return result;
}

static void destroy_product(product *self)
{
    for (int i = 0; i < OPERAND_COUNT; i++) {
        dnnl_memory_destroy(self->operands[i].memory);
        free(self->elements[i]);
    }
    dnnl_primitive_destroy(self->primitive);
}

static void multiply(void *subject)
{
    const product *self = subject;
    check(dnnl_primitive_execute(self->primitive, self->stream, OPERAND_COUNT, self->operands));
    check(dnnl_stream_wait(self->stream));
}

/* Moves the text past a size and the x after it. */
static int64_t read_size(char **text)
{
    int64_t size = strtoll(*text, text, 10);
    if (size < 1)
        fail("expected a product such as 1024x768x3072");
    *text += **text == 'x';
    return size;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        fail("usage: matmul-rate {f32|bf16} SECONDS MxKxN...");
    library dnn = {.type = strcmp(argv[1], "bf16") == 0 ? dnnl_bf16 : dnnl_f32};
    double duration = strtod(argv[2], NULL);
    check(dnnl_engine_create(&dnn.engine, dnnl_cpu, 0));
    check(dnnl_stream_create(&dnn.stream, dnn.engine, dnnl_stream_default_flags));

    for (int i = 3; i < argc; i++) {
        char *text = argv[i];
        int64_t m = read_size(&text);
        int64_t k = read_size(&text);
        int64_t n = read_size(&text);
        product subject = create_product(&dnn, m, k, n);
        printf("%f\n", 2e-9 * (double)(m * k * n) / median_seconds(multiply, &subject, duration));
        destroy_product(&subject);
    }
    dnnl_stream_destroy(dnn.stream);
    dnnl_engine_destroy(dnn.engine);
    return EXIT_SUCCESS;
}
