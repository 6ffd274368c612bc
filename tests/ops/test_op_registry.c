/* What must hold for every descriptor and every builder. */
#include "ops/registry.h"
#include "tests/ops/fixture.h"

static int op_count(void)
{
    int count = 0;
    while (tw_all_ops[count])
        count++;
    return count;
}

/* The ops that take no float or give none. */
static bool is_discrete(const tw_op *op)
{
    return op == tw_op_find(TW_OP_SORT) || op == tw_op_find(TW_OP_IOTA) ||
           op == tw_op_find(TW_OP_RANDOM);
}

START_TEST(descriptor_has_the_callbacks_of_its_level)
{
    const tw_op *op = tw_all_ops[_i];
    ck_assert_ptr_eq(tw_op_find(op->name), op);
    ck_assert(op->infer);
    ck_assert((op->evaluate != NULL) == (op->level == TW_PRIMITIVE));
    ck_assert((op->decompose != NULL) == (op->level == TW_COMPOSITE));
    ck_assert((op->view != NULL) == (op->level == TW_VIEW));
    ck_assert((op->destination != NULL) == (op->level == TW_ASSEMBLY));
    ck_assert(!op->scratch_bytes || op->level == TW_PRIMITIVE);
    ck_assert(!op->may_overwrite || op->level == TW_PRIMITIVE || op->level == TW_COMPOSITE);
    bool needs_gradient = !op->backward_only && !op->stops_gradient && !is_discrete(op);
    ck_assert_msg((op->gradient != NULL) == needs_gradient, "%s", op->name);
}
END_TEST

START_TEST(shape_rules_survive_wrong_operands_and_attributes)
{
    static const int64_t zeros[32] = {0};
    tw_graph *graph = tw_case_graph();
    tw_value *x = tw_given_reals(TW_SHAPE(2));
    tw_value *inputs[] = {x, x, x, x, x, x, x, x};
    for (const tw_op *const *op = tw_all_ops; *op; op++) {
        for (size_t count = 0; count <= TW_COUNT_OF(inputs); count++) {
            for (size_t size = 0; size <= sizeof zeros; size += 4) {
                bool is_built = tw_graph_apply(graph, *op, inputs, count, zeros, size) != NULL;
                tw_status status = tw_graph_take_status(graph);
                if (tw_status_code(status) != (is_built ? TW_OK : TW_INVALID_MODEL))
                    ck_abort_msg("%s: %s", (*op)->name, tw_status_message(status));
                tw_status_destroy(status);
            }
        }
    }
}
END_TEST

START_TEST(unknown_names_are_not_found)
{
    ck_assert_ptr_null(tw_op_find("Conv"));
    ck_assert_str_eq(tw_opcode_name((tw_opcode)1000), "unknown");
    ck_assert_str_eq(tw_opcode_name(TW_EW_LESS_EQUAL), "less_equal");
    for (tw_opcode opcode = TW_EW_LOAD; opcode <= TW_EW_SELECT; opcode++)
        ck_assert_ptr_nonnull(tw_opcode_name(opcode));
}
END_TEST

START_TEST(builders_do_nothing_after_a_failure)
{
    tw_graph *graph = tw_case_graph();
    tw_value *x = tw_graph_fail(graph, TW_INVALID_DATA, "the first error");
    const tw_window window = {2, {3, 3}, {1, 1}, {1, 1}, {0}, {0}};
    const int64_t sizes[TW_MAX_RANK] = {5, 5};
    const tw_box box = tw_box_whole(TW_SHAPE(4, 4));
    tw_value *parts[2];
    tw_split(x, 1, sizes, 2, parts);
    tw_class_loss loss =
        tw_class_losses(&(tw_class_loss_inputs){.scores = x, .class_axis = 1, .labels = x});
    tw_update update = {x, x, {x, x}};
    tw_adam(&(tw_update_scalars){x, x, x, x}, &(tw_adam_attributes){0}, &update, 1);

    const tw_value *results[] = {
        parts[1],
        update.weights,
        tw_class_loss_mean(loss),
        tw_positions(graph, TW_SHAPE(2, 3), 1),
        tw_random(x, 0, TW_SHAPE(3)),
        tw_reshape(x, TW_SHAPE(2, 2)),
        tw_transpose(x, (int[]){1, 0}),
        tw_move_axis(x, 3, 0),
        tw_squeeze(tw_unsqueeze(x, 2), 1),
        tw_along_axis(x, 1, 4),
        tw_insert(x, tw_slice(x, &box), &box),
        tw_shift(tw_flip(tw_narrow(x, 2, 1, 1), 1), 1, 1, 0),
        tw_concat(parts, 2, 1),
        tw_pad(x, x, sizes, sizes),
        tw_select(x, tw_cast(x, TW_I8), tw_scale(x, 2)),
        tw_mean(x, tw_axis(3)),
        tw_sum_to(x, TW_SHAPE(3)),
        tw_scan(TW_REDUCE_SUM, x, 2),
        tw_matmul(x, x),
        tw_conv(x, x, &window, 1),
        tw_conv_input_gradient(x, x, &window, 1, sizes),
        tw_pool(TW_POOL_MAX, x, &window),
        tw_take(x, tw_checked_indices(x, 3), 2),
        tw_scatter(TW_COMBINE_ADD, x, tw_sort_order(x, 1, true), x, 1),
        tw_cross_entropy(tw_softmax(x, 1), x),
        tw_linear_cross_entropy(x, x, x, x),
        tw_attention(&(tw_attention_inputs){x, x, x, x, x}, (tw_attention_attributes){0}),
        tw_dropout(tw_batch_norm(x, x, x, 1e-5).variance, x, 0, 0.5),
    };
    for (size_t i = 0; i < TW_COUNT_OF(results); i++)
        ck_assert_msg(results[i] == x, "result %zu is no placeholder", i);
    ck_assert_uint_eq(graph->nodes.count, 0);
    TW_ASSERT_FAILS(tw_graph_take_status(graph), TW_INVALID_DATA, "the first error");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("op_registry");
    TCase *all = tw_graph_case(suite, "all");
    tcase_add_loop_test(all, descriptor_has_the_callbacks_of_its_level, 0, op_count());
    tcase_add_test(all, shape_rules_survive_wrong_operands_and_attributes);
    tcase_add_test(all, unknown_names_are_not_found);
    tcase_add_test(all, builders_do_nothing_after_a_failure);
    return suite;
}
