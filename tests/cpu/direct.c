#include "tests/cpu/direct.h"

#include <dlfcn.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sanitizers do not see into the libraries, so guards surround all memory. They and the gaps
 * between elements hold a NaN of every float type. */
#define GUARD_BYTES TW_DEVICE_ALIGNMENT
#define GUARD_BYTE 0xff

typedef struct buffer {
    char *memory;
    size_t bytes;
    char *data;
} buffer;

typedef struct opened_kernel {
    const tw_provider *provider;
    tw_device *device;
    const tw_kernel_def *definition;
    tw_node_view view;
} opened_kernel;

tw_value *tw_direct_input(tw_graph *graph, tw_dtype dtype, tw_shape shape)
{
    return tw_graph_input(graph, "operand", dtype, shape, NULL);
}

tw_direct_case tw_direct_case_of(const tw_value *value, int64_t terms)
{
    TW_ASSERT_OK(tw_graph_take_status(value->graph));
    const tw_node *node = value->producer;
    tw_direct_case test = {.node = node, .threads = 3, .terms = terms};
    for (size_t i = 0; i <= node->input_count; i++) {
        const tw_value *operand = i < node->input_count ? node->inputs[i] : value;
        test.layouts[i] = tw_layout_dense(operand->dtype, operand->shape);
    }
    return test;
}

static opened_kernel open_kernel(const tw_direct_case *test)
{
    void *plugin = dlopen(TW_TEST_PLUGIN_FOLDER "/libtrainwright-provider-cpu.so", RTLD_NOW);
    ck_assert_msg(plugin, "%s", dlerror());
    const tw_provider *(*entry)(uint32_t) = NULL;
    *(void **)&entry = dlsym(plugin, "tw_provider_entry");

    const tw_node *node = test->node;
    opened_kernel opened = {
        .provider = entry(TW_PROVIDER_ABI_MAJOR),
        .view = {sizeof(tw_node_view), node->op->name, node->attributes, node->attributes_size,
                 test->layouts, node->input_count, &test->layouts[node->input_count], 1, NULL},
    };
    for (size_t i = 0; i < opened.provider->kernel_count && !opened.definition; i++)
        if (strcmp(opened.provider->kernels[i]->op, node->op->name) == 0)
            opened.definition = opened.provider->kernels[i];
    ck_assert_ptr_nonnull(opened.definition);

    tw_message error;
    tw_device_config config = {sizeof config, test->threads, tw_cpu_default_options};
    ck_assert_int_eq(opened.provider->open_device(0, &config, &opened.device, &error), TW_OK);
    return opened;
}

bool tw_direct_supports(const tw_direct_case *test)
{
    opened_kernel cpu = open_kernel(test);
    tw_message reason = {""};
    bool supported = cpu.definition->supports(cpu.device, &cpu.view, &reason);
    ck_assert(supported || reason.text[0] != '\0');
    cpu.provider->close_device(cpu.device);
    return supported;
}

static void print_numbers(FILE *file, const char *label, const int64_t *numbers, size_t count)
{
    fputs(label, file);
    for (size_t i = 0; i < count; i++)
        fprintf(file, " %" PRId64, numbers[i]);
}

/* Enough to reproduce a failure. The attributes of these ops are arrays of i64. */
static tw_message describe(const tw_node_view *view)
{
    tw_message description = {""};
    FILE *file = fmemopen(description.text, sizeof description.text - 1, "w");
    ck_assert_ptr_nonnull(file);
    fprintf(file, "%s of %s", view->op, tw_dtype_name(view->inputs[0].dtype));
    for (size_t i = 0; i <= view->input_count; i++) {
        const tw_layout *layout = i < view->input_count ? &view->inputs[i] : view->outputs;
        print_numbers(file, "; dims", layout->dims, (size_t)layout->rank);
        print_numbers(file, ", strides", layout->strides, (size_t)layout->rank);
    }
    print_numbers(file, "; attributes", view->attributes, view->attributes_size / sizeof(int64_t));
    fclose(file);
    return description;
}

static buffer guarded(size_t offset, size_t bytes)
{
    buffer made = {.bytes = GUARD_BYTES + offset + bytes + GUARD_BYTES};
    ck_assert_int_eq(posix_memalign((void **)&made.memory, TW_DEVICE_ALIGNMENT, made.bytes), 0);
    memset(made.memory, GUARD_BYTE, made.bytes);
    made.data = made.memory + GUARD_BYTES + offset;
    return made;
}

/* The operand is aligned to its element alone. */
static buffer guarded_operand(const tw_layout *layout)
{
    int64_t span = 1;
    for (int axis = 0; axis < layout->rank; axis++)
        span += layout->dims[axis] > 0 ? (layout->dims[axis] - 1) * layout->strides[axis] : 0;
    size_t size = tw_dtype_size(layout->dtype);
    return guarded(size, (size_t)span * size);
}

static void fill(const tw_layout *layout, void *data, bool has_ties, tw_test_random *random)
{
    for (tw_cursor at = tw_cursor_start(tw_layout_shape(layout)); at.valid; tw_cursor_next(&at)) {
        tw_scalar value;
        if (!tw_dtype_is_float(layout->dtype))
            value.integer = tw_test_integer(random, -(INT64_C(1) << 40), INT64_C(1) << 40);
        else if (has_ties)
            value.real = (double)tw_test_integer(random, -2, 1);
        else
            value.real = tw_test_real(random, -1, 1);
        tw_strided_store((tw_strided){layout, data}, at.index, value);
    }
}

/* Launches twice, over different garbage. */
static void launch(const opened_kernel *cpu, void *const *operands, buffer output)
{
    tw_kernel *kernel = NULL;
    size_t scratch_bytes = 0;
    tw_message error = {""};
    tw_code code =
        cpu->definition->prepare(cpu->device, &cpu->view, &kernel, &scratch_bytes, &error);
    ck_assert_msg(code == TW_OK, "%s: %s", describe(&cpu->view).text, error.text);

    buffer scratch = guarded(0, scratch_bytes), first = guarded(0, output.bytes);
    ck_assert_int_eq(cpu->definition->launch(kernel, operands, scratch.data, NULL, &error), TW_OK);
    memcpy(first.data, output.memory, output.bytes);
    memset(scratch.data, 0x41, scratch_bytes);
    ck_assert_int_eq(cpu->definition->launch(kernel, operands, scratch.data, NULL, &error), TW_OK);
    ck_assert_msg(memcmp(first.data, output.memory, output.bytes) == 0, "%s: launches differ",
                  describe(&cpu->view).text);
    ck_assert_msg(memcmp(scratch.memory, scratch.data + scratch_bytes, GUARD_BYTES) == 0,
                  "%s: wrote outside its scratch", describe(&cpu->view).text);
    free(scratch.memory);
    free(first.memory);
    cpu->definition->release(kernel);
}

static bool is_close(tw_dtype dtype, int64_t terms, tw_scalar actual, tw_scalar expected)
{
    if (!tw_dtype_is_float(dtype))
        return actual.integer == expected.integer;
    double rounding = dtype == TW_F64 ? DBL_EPSILON : FLT_EPSILON;
    double tolerance = tw_conform_tolerance(dtype) + (double)terms * rounding;
    return fabs(actual.real - expected.real) <= tolerance * (1 + fabs(expected.real));
}

/* Copies each element over once it has passed, which leaves only stray writes to differ. */
static void compare(const tw_node_view *view, int64_t terms, buffer actual, buffer expected)
{
    const tw_layout *layout = view->outputs;
    tw_strided found = {layout, actual.data}, wanted = {layout, expected.data};
    for (tw_cursor at = tw_cursor_start(tw_layout_shape(layout)); at.valid; tw_cursor_next(&at)) {
        int64_t offset = tw_layout_offset(layout, at.index);
        if (!is_close(layout->dtype, terms, tw_strided_load(found, at.index),
                      tw_strided_load(wanted, at.index)))
            ck_abort_msg("%s: found %.9g at offset %" PRId64 ", expected %.9g", describe(view).text,
                         tw_load_real(layout->dtype, actual.data, offset), offset,
                         tw_load_real(layout->dtype, expected.data, offset));
    }
    tw_strided_copy(found, wanted);
    ck_assert_msg(memcmp(actual.memory, expected.memory, actual.bytes) == 0,
                  "%s: wrote outside its output", describe(view).text);
}

static void evaluate(const tw_op *op, const tw_node_view *view, void *const *operands)
{
    buffer scratch = guarded(0, op->scratch_bytes ? op->scratch_bytes(view) : 0);
    op->evaluate(&(tw_evaluation){view, operands, scratch.data});
    free(scratch.memory);
}

static void assert_launch(const opened_kernel *cpu, const tw_direct_case *test,
                          tw_test_random *random)
{
    size_t output = cpu->view.input_count;
    buffer buffers[TW_DIRECT_MAX_OPERANDS];
    void *operands[TW_DIRECT_MAX_OPERANDS];
    for (size_t i = 0; i <= output; i++) {
        buffers[i] = guarded_operand(&test->layouts[i]);
        operands[i] = buffers[i].data;
        if (i < output)
            fill(&test->layouts[i], operands[i], test->has_ties, random);
    }
    launch(cpu, operands, buffers[output]);

    buffer expected = guarded_operand(cpu->view.outputs);
    operands[output] = expected.data;
    if (test->oracle)
        test->oracle(&(tw_evaluation){&cpu->view, operands, NULL});
    else
        evaluate(test->node->op, &cpu->view, operands);
    compare(&cpu->view, test->terms, buffers[output], expected);

    free(expected.memory);
    for (size_t i = 0; i <= output; i++)
        free(buffers[i].memory);
}

void tw_direct_assert(const tw_direct_case *test, tw_test_random *random)
{
    opened_kernel cpu = open_kernel(test);
    tw_message reason = {""};
    ck_assert_msg(cpu.definition->supports(cpu.device, &cpu.view, &reason), "%s: %s",
                  describe(&cpu.view).text, reason.text);
    if (tw_layout_count(cpu.view.outputs) > 0)
        assert_launch(&cpu, test, random);
    cpu.provider->close_device(cpu.device);
}
