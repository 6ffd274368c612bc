/* The conformance suite's kernel cases, run on the CPU provider with faults added in process. */
#include <stdio.h>
#include <string.h>

#include "plugins/conformance/kernels/kernels.h"
#include "tests/plugins/wrapped_kernel.h"
#include "tests/support/faults.h"

static tw_status first_failure(const tw_op *op)
{
    tw_recipes recipes = recipes_of(op);
    tw_answers answers;
    for (size_t i = 0; i < recipes.count; i++)
        if (is_quick(&recipes.items[i]))
            TW_TRY(tw_run_trial(target(), &recipes.items[i], i, &answers));
    return NULL;
}

/* ---- Faults, of ops with one output ---- */

static char *output_of(const call *c)
{
    return c->operands[c->input_count];
}

static size_t element_size(const call *c)
{
    return tw_dtype_size(c->layouts[c->input_count].dtype);
}

static size_t output_bytes(const call *c)
{
    return (size_t)tw_layout_count(&c->layouts[c->input_count]) * element_size(c);
}

static bool has_dense_output(const call *c)
{
    return tw_layout_is_dense(&c->layouts[c->input_count]);
}

static void flip_lowest_bit(const call *c)
{
    launch_rightly(c);
    output_of(c)[0] ^= 1;
}

static void write_before(const call *c)
{
    launch_rightly(c);
    output_of(c)[-1] = 0;
}

static void write_past(const call *c)
{
    launch_rightly(c);
    output_of(c)[output_bytes(c)] = 0;
}

/* With the first pass's poison, so that only a later one can tell. */
static void write_poison_past(const call *c)
{
    launch_rightly(c);
    output_of(c)[output_bytes(c) + 5] = (char)0xFF;
}

static void write_past_scratch(const call *c)
{
    launch_rightly(c);
    c->scratch[EXTRA_SCRATCH] = 0;
}

static void clear_output_first(const call *c)
{
    memset(output_of(c), 0, output_bytes(c));
    launch_rightly(c);
}

static void clear_dense_output_first(const call *c)
{
    (has_dense_output(c) ? clear_output_first : launch_rightly)(c);
}

static void change_input(const call *c)
{
    launch_rightly(c);
    c->operands[0][0] ^= 1;
}

static void leave_first_element(const call *c)
{
    uint64_t old;
    memcpy(&old, output_of(c), element_size(c));
    launch_rightly(c);
    memcpy(output_of(c), &old, element_size(c));
}

/* The error is one unit in the last place, which no tolerance would notice. */
static void depend_on_scratch(const call *c)
{
    launch_rightly(c);
    output_of(c)[0] ^= c->scratch[0] < 0x80;
}

static void depend_on_alignment(const call *c)
{
    launch_rightly(c);
    output_of(c)[0] ^= (uintptr_t)c->operands[0] % 16 != 0;
}

static void remember_first_result(const call *c)
{
    static uint64_t first;
    launch_rightly(c);
    if (c->earlier_launches == 0)
        memcpy(&first, output_of(c), element_size(c));
    memcpy(output_of(c), &first, element_size(c));
}

/* TF32 keeps ten bits of an f32's fraction. */
static void round_like_tf32(const call *c)
{
    launch_rightly(c);
    for (int64_t i = 0; i < tw_layout_count(&c->layouts[c->input_count]); i++) {
        tw_scalar value = tw_scalar_narrow(TW_F16, tw_scalar_load(TW_F32, output_of(c), i));
        tw_scalar_store(TW_F32, output_of(c), i, value);
    }
}

/* Only where that stays inside the operand. */
static void ignore_input_strides(tw_layout *layouts, size_t count)
{
    (void)count;
    for (int axis = 0; axis < layouts[0].rank; axis++)
        if (layouts[0].strides[axis] <= 0)
            return;
    layouts[0] = tw_layout_dense(layouts[0].dtype, tw_layout_shape(&layouts[0]));
}

static bool decline(tw_message *out_reason, const char *reason)
{
    snprintf(out_reason->text, sizeof out_reason->text, "%s", reason);
    return false;
}

static bool take_any_type(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    (void)device, (void)node, (void)out_reason;
    return true;
}

static bool take_any_enumerator(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    (void)device;
    return node->inputs[0].dtype == TW_F32 || decline(out_reason, "only f32");
}

static bool decline_silently(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    (void)device, (void)node, (void)out_reason;
    return false;
}

static bool waver(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    static bool answer;
    (void)device, (void)node;
    answer = !answer;
    return answer || decline(out_reason, "not now");
}

static bool take_plain_matrices(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    (void)device;
    for (size_t i = 0; i <= node->input_count; i++) {
        const tw_layout *layout = i < node->input_count ? &node->inputs[i] : node->outputs;
        if (layout->dtype != TW_F32)
            return decline(out_reason, "only f32");
        if (layout->rank != 2 || !tw_layout_is_dense(layout))
            return decline(out_reason, "only dense matrices");
    }
    return true;
}

static const fault faults[] = {
    {&tw_op_copy, "output 0 is wrong in 1 of", .launch = flip_lowest_bit},
    {&tw_op_random, "output 0 is wrong in 1 of", .launch = flip_lowest_bit},
    {&tw_op_copy, "wrote before the start of output 0, at byte -1", .launch = write_before},
    {&tw_op_copy, "wrote past the end of output 0, at byte 0", .launch = write_past},
    {&tw_op_copy, "wrote past the end of output 0, at byte 5", .launch = write_poison_past},
    {&tw_op_copy, "wrote past the end of the scratch", .launch = write_past_scratch},
    {&tw_op_scan, "wrote between the elements of output 0", .launch = clear_output_first},
    {&tw_op_gelu, "with outputs replacing inputs", .launch = clear_dense_output_first},
    {&tw_op_matmul, "changed input 0, at byte 0", .launch = change_input},
    {&tw_op_matmul, "at [0, 0] found NaN (0xffffffff), expected", .launch = leave_first_element},
    {&tw_op_matmul, "output 0 differs between launches", .launch = depend_on_scratch},
    {&tw_op_matmul, "aligned only to their elements", .launch = depend_on_alignment},
    {&tw_op_matmul, "at [0, 0] found 0, expected", .launch = remember_first_result},
    {&tw_op_matmul, "output 0 is wrong", .launch = round_like_tf32},
    {&tw_op_conv, "output 0 is wrong", .launch = round_like_tf32},
    {&tw_op_copy, " strides [", .misread = ignore_input_strides},
    {&tw_op_copy, "unknown element type", .supports = take_any_type},
    {&tw_op_scan, "unknown enumerator", .supports = take_any_enumerator},
    {&tw_op_scan, "without writing a reason", .supports = decline_silently},
    {&tw_op_scan, "two different answers", .supports = waver},
    {&tw_op_copy, "copy must take every type and all strides", .supports = take_plain_matrices},
};

START_TEST(a_fault_fails_a_case_that_names_it)
{
    open_cpu();
    install(faults[_i], false);
    TW_ASSERT_FAILS(first_failure(faults[_i].op), TW_DEVICE_ERROR, faults[_i].message);
    tw_suite_release(&suite);
}
END_TEST

START_TEST(the_wrapper_alone_fails_nothing)
{
    open_cpu();
    install((fault){.op = &tw_op_copy}, false);
    TW_ASSERT_OK(first_failure(&tw_op_copy));
    tw_suite_release(&suite);
}
END_TEST

START_TEST(a_kernel_behind_another_is_checked_too)
{
    open_cpu();
    install((fault){&tw_op_copy, .launch = write_past}, true);
    TW_ASSERT_FAILS(first_failure(&tw_op_copy), TW_DEVICE_ERROR, "kernels[1]: launched over");
    tw_suite_release(&suite);
}
END_TEST

/* ---- Running out of memory ---- */

static tw_status run_one_case(tw_context *context, void *user_data)
{
    tw_devices devices = {0};
    tw_answers answers;
    tw_status status =
        tw_devices_open(&devices, context, &(tw_device_request){.list = "cpu", .strict = true});
    if (!status) {
        status = tw_run_trial(devices.targets.items[0], user_data, 1, &answers);
        ck_assert_msg(!status || status == tw_out_of_memory(), "the provider would be blamed");
    }
    tw_devices_close(&devices);
    return status;
}

START_TEST(running_out_of_memory_is_reported)
{
    tw_recipe recipe = recipes_of(&tw_op_layer_norm_gradient).items[0];
    tw_test_sweep_allocations_with((tw_test_sweep){.sampled = true}, run_one_case, &recipe);
}
END_TEST

/* ---- Coverage ---- */

START_TEST(a_narrow_provider_is_tested_and_told_its_gaps)
{
    open_cpu();
    install((fault){&tw_op_matmul, .supports = take_plain_matrices}, false);
    tw_coverage coverage;
    TW_ASSERT_OK(tw_check_kernels(&suite, tw_test_arena(), &coverage));

    size_t row = 0;
    for (const tw_op *const *op = tw_all_ops; *op; op++) {
        if (!is_kernel(*op))
            continue;
        const tw_op_coverage *found = &coverage.items[row++];
        ck_assert_str_eq(found->op, (*op)->name);
        ck_assert(found->is_primitive == ((*op)->level == TW_PRIMITIVE));
        ck_assert(found->is_registered == (*op == &tw_op_matmul));
        if (!found->is_registered)
            continue;
        ck_assert_uint_ge(found->taken, 8);
        ck_assert_uint_gt(found->declined, found->dense_declined);
        ck_assert_uint_eq(found->gaps.count, 2);
        ck_assert_str_eq(found->gaps.items[0],
                         "f64, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64: only f32");
        ck_assert_str_eq(found->gaps.items[1], "f32: only dense matrices");
    }
    ck_assert_uint_eq(coverage.count, row);
    ck_assert_uint_eq(suite.results.count, recipes_of(&tw_op_matmul).count);
    tw_suite_release(&suite);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *tests = suite_create("kernel cases");
    TCase *harness = tw_test_case(tests, "harness");
    tcase_add_loop_test(harness, a_fault_fails_a_case_that_names_it, 0, TW_COUNT_OF(faults));
    tcase_add_test(harness, the_wrapper_alone_fails_nothing);
    tcase_add_test(harness, a_kernel_behind_another_is_checked_too);
    tcase_add_test(harness, a_narrow_provider_is_tested_and_told_its_gaps);
    tcase_add_test(harness, running_out_of_memory_is_reported);
    return tests;
}
