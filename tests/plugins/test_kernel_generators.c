/* The generators of kernel cases: their tolerances are neither vacuous nor too tight. */
#include <math.h>
#include <string.h>

#include "plugins/conformance/kernels/oracle.h"
#include "tests/plugins/wrapped_kernel.h"

/* ---- No generator is vacuous ---- */

enum {
    SAMPLES_PER_OP = 10
};

static size_t perturbed_output;
static bool has_perturbed;

/* Changes the largest finite element of one output by a little for its type. */
static void perturb(const call *c)
{
    launch_rightly(c);
    size_t operand = c->input_count + perturbed_output % c->output_count;
    const tw_layout *layout = &c->layouts[operand];
    int64_t chosen = 0;
    double largest = 0;
    for (tw_cursor at = tw_cursor_start(tw_layout_shape(layout)); at.valid; tw_cursor_next(&at)) {
        int64_t offset = tw_layout_offset(layout, at.index);
        double value = tw_load_real(layout->dtype, c->operands[operand], offset);
        if (isfinite(value) && fabs(value) > fabs(largest)) {
            chosen = offset;
            largest = value;
        }
    }
    has_perturbed = fabs(largest) > 0.01;
    double change = tw_dtype_size(layout->dtype) == 2 ? 0.25 : 0.02;
    if (has_perturbed && tw_dtype_is_float(layout->dtype))
        tw_store_real(layout->dtype, c->operands[operand], chosen, largest * (1 - change));
    else if (has_perturbed)
        c->operands[operand][chosen * (int64_t)tw_dtype_size(layout->dtype)] ^= 1;
}

static void assert_perturbations_are_noticed(const tw_op *op)
{
    install((fault){op, .launch = perturb}, false);
    tw_recipes recipes = recipes_of(op);
    size_t perturbed = 0, noticed = 0;
    size_t step = 1 + recipes.count / SAMPLES_PER_OP;
    for (size_t i = 0; i < recipes.count; i += step) {
        if (!is_quick(&recipes.items[i]))
            continue;
        has_perturbed = false;
        perturbed_output++;
        tw_answers answers;
        tw_status status = tw_run_trial(target(), &recipes.items[i], i, &answers);
        perturbed += has_perturbed;
        noticed += status && strstr(tw_status_message(status), "is wrong in 1 of");
        tw_status_destroy(status);
    }
    /* A few cases are ill-conditioned, such as a norm over equal elements. */
    ck_assert_msg(noticed > 0 && 4 * noticed >= 3 * perturbed, "%s: noticed %zu of %zu", op->name,
                  noticed, perturbed);
}

START_TEST(every_op_has_cases_that_notice_a_small_error)
{
    open_cpu();
    for (const tw_op *const *op = tw_all_ops; *op; op++)
        if (is_kernel(*op))
            assert_perturbations_are_noticed(*op);
    tw_suite_release(&suite);
}
END_TEST

/* ---- No tolerance is too tight ---- */

static void evaluate(const tw_recipe *recipe, uint64_t seed, bool in_own_types, tw_draft *draft,
                     tw_oracle *out_oracle)
{
    *draft = (tw_draft){.recipe = *recipe, .seed = seed};
    TW_ASSERT_OK(tw_graph_create(tw_test_arena(), &draft->graph));
    recipe->series->build(draft);
    TW_ASSERT_OK(tw_graph_take_status(draft->graph));
    for (size_t i = 0; in_own_types && i < draft->node.output_count; i++)
        draft->expectations[i] = (tw_expectation){.value = draft->node.outputs[i]};
    TW_ASSERT_OK(tw_oracle_evaluate(draft, out_oracle));
}

static void assert_decomposition_passes(const tw_recipe *recipe, uint64_t seed)
{
    tw_draft drafts[2];
    tw_oracle wide, own;
    evaluate(recipe, seed, false, &drafts[0], &wide);
    evaluate(recipe, seed, true, &drafts[1], &own);
    for (size_t i = 0; i < drafts[0].node.output_count; i++)
        TW_ASSERT_OK(tw_annotate(tw_oracle_judge(&wide, i, own.values[i]), "%s %d",
                                 recipe->op->name, (int)seed));
    tw_oracle_release(&wide);
    tw_oracle_release(&own);
    for (size_t i = 0; i < TW_COUNT_OF(drafts); i++)
        tw_graph_destroy(drafts[i].graph);
}

/* It rounds after every step, unlike the CPU's kernels, and takes the cases that those decline. */
START_TEST(a_composite_may_be_computed_as_its_decomposition)
{
    for (const tw_op *const *op = tw_all_ops; *op; op++) {
        tw_recipes recipes = recipes_of(*op);
        size_t step = 1 + recipes.count / SAMPLES_PER_OP;
        for (size_t i = 0; (*op)->level == TW_COMPOSITE && i < recipes.count; i += step)
            if (is_quick(&recipes.items[i]))
                assert_decomposition_passes(&recipes.items[i], i);
    }
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *tests = suite_create("kernel generators");
    TCase *generators = tw_test_case(tests, "generators");
    tcase_add_test(generators, every_op_has_cases_that_notice_a_small_error);
    tcase_add_test(generators, a_composite_may_be_computed_as_its_decomposition);
    return tests;
}
