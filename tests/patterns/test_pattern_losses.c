#include "core/step/loss.h"
#include "tests/patterns/spelling.h"

enum {
    BATCH = 2,
    LENGTH = 5,
    WIDTH = 3,
    CLASSES = 5, /* like LENGTH, so that shapes do not tell the axes apart */
};

/* A variant is a set of these. */
enum {
    BIASED = 1 << 0,
    BY_LOG_SOFTMAX = 1 << 1,

    NEXT_TOKEN = 1 << 2,
    CLASSES_SECOND = 1 << 3,
    SEQUENCE_FIRST = 1 << 4,
    AT_POSITIONS = 1 << 5,
    WIDENED = 1 << 6,
    NORMALIZED_TWICE = 1 << 7,
    TIMES_ONE = 1 << 8,

    LOGITS_ARE_READ = 1 << 9,
    OTHER_CLASS_AXIS = 1 << 10,
    SOME_CLASSES = 1 << 11,
    CLASSES_REVERSED = 1 << 12,
    BIAS_BY_POSITION = 1 << 13,
    ROWS_REGROUPED = 1 << 14,
    AT_UNCHECKED_POSITIONS = 1 << 15,
    WITH_TEMPERATURE = 1 << 16,
};

#define BASIC_FORMS 4

static const int spellings[] = {
    0,       NEXT_TOKEN,       CLASSES_SECOND, SEQUENCE_FIRST, NEXT_TOKEN | CLASSES_SECOND,
    WIDENED, NORMALIZED_TWICE, TIMES_ONE,      AT_POSITIONS,
};

static const int misses[] = {
    LOGITS_ARE_READ,  OTHER_CLASS_AXIS, SOME_CLASSES,           CLASSES_REVERSED,
    BIAS_BY_POSITION, ROWS_REGROUPED,   AT_UNCHECKED_POSITIONS, WITH_TEMPERATURE,
};

static tw_value *logits_of(int variant)
{
    tw_dtype dtype = variant & WIDENED ? TW_F16 : TW_F64;
    tw_value *x = tw_drawn(dtype, TW_SHAPE(BATCH, LENGTH, WIDTH), -1, 1);
    tw_value *weights = tw_swap_axes(tw_drawn(dtype, TW_SHAPE(CLASSES, WIDTH), -1, 1), 0, 1);
    tw_value *logits = tw_matmul(x, weights);
    tw_shape bias = variant & BIAS_BY_POSITION ? TW_SHAPE(LENGTH, 1) : TW_SHAPE(CLASSES);
    if (variant & BIASED)
        logits = tw_add(tw_drawn(dtype, bias, -1, 1), logits);
    if (variant & (TIMES_ONE | WITH_TEMPERATURE))
        logits = tw_divide(logits, tw_like(logits, variant & TIMES_ONE ? 1 : 2));
    return variant & LOGITS_ARE_READ ? tw_also_read(logits) : tw_widen(logits);
}

static tw_value *moved(tw_value *logits, int variant)
{
    if (variant & NEXT_TOKEN)
        return tw_narrow(logits, 1, 0, LENGTH - 1);
    if (variant & SEQUENCE_FIRST)
        return tw_swap_axes(logits, 0, 1);
    if (variant & SOME_CLASSES)
        return tw_narrow(logits, 2, 0, CLASSES - 1);
    if (variant & CLASSES_REVERSED)
        return tw_flip(logits, 2);
    if (variant & ROWS_REGROUPED)
        return tw_reshape(logits, TW_SHAPE(LENGTH, CLASSES, BATCH));
    if (variant & AT_POSITIONS)
        return tw_loss_select_positions(logits, tw_drawn(TW_I64, TW_SHAPE(BATCH, 3), 0, 4));
    if (variant & AT_UNCHECKED_POSITIONS) {
        tw_value *positions = tw_listed(TW_I64, TW_SHAPE(2, 1), (double[]){1, LENGTH});
        logits->graph->site.origin = "a gather";
        logits = tw_gather(logits, tw_broadcast(positions, TW_SHAPE(BATCH, 2, CLASSES)), 1);
        logits->graph->site.origin = "the loss";
    }
    return logits;
}

/* With a label of -1 ignored, and a dead prediction as an attached loss has. */
static tw_value *losses_of(tw_value *scores, int axis, bool are_logits)
{
    tw_value *predicted = tw_squeeze(tw_reduce(TW_REDUCE_ARGMAX, scores, tw_axis(axis)), axis);
    tw_class_loss_inputs inputs = {
        .scores = scores,
        .scores_are_logits = are_logits,
        .class_axis = axis,
        .labels = tw_drawn(TW_I64, predicted->shape, -1, (double)scores->shape.dims[axis] - 1),
        .has_ignored_label = true,
        .ignored_label = -1,
    };
    return tw_class_losses(&inputs).losses;
}

static tw_value *head(int variant)
{
    tw_value *logits = logits_of(variant);
    logits->graph->site.origin = "the loss";
    tw_value *scores = moved(logits, variant);
    if (variant & CLASSES_SECOND)
        scores = tw_swap_axes(scores, 1, 2);
    int axis = variant & (CLASSES_SECOND | OTHER_CLASS_AXIS) ? 1 : 2;
    if (variant & (BY_LOG_SOFTMAX | NORMALIZED_TWICE))
        scores = tw_log_softmax(scores, axis);
    return losses_of(scores, axis, !(variant & BY_LOG_SOFTMAX));
}

START_TEST(every_spelling_of_a_head_is_recognized)
{
    int variant = spellings[_i / BASIC_FORMS] | _i % BASIC_FORMS;
    tw_census found = tw_assert_recognized(head, variant, TW_FUSE_LINEAR_CROSS_ENTROPY,
                                           &tw_op_linear_cross_entropy);
    ck_assert_uint_eq(found.input_count, variant & BIASED ? 4 : 3);
    ck_assert_uint_eq(tw_take_census(head, variant, 0, &tw_op_matmul).count, 0);
}
END_TEST

START_TEST(a_near_miss_keeps_its_logits)
{
    tw_assert_left_alone(head, misses[_i] | BIASED, &tw_op_linear_cross_entropy);
}
END_TEST

enum {
    LAST_AXIS,
    SECOND_AXIS,
    FLATTENED,
    FIRST_MISS,
    PLAIN_SOFTMAX = FIRST_MISS,
    PICKED_ON_OTHER_AXIS,
    TWO_ARE_PICKED,
    SCORES_ARE_READ,
    LIKELIHOOD_COUNT,
};

static tw_value *likelihood(int variant)
{
    tw_value *x = tw_drawn_reals(TW_SHAPE(BATCH, LENGTH, CLASSES));
    int axis = variant == SECOND_AXIS ? 1 : 2;
    tw_value *scores = variant == PLAIN_SOFTMAX ? tw_softmax(x, axis) : tw_log_softmax(x, axis);
    switch (variant) {
    case FLATTENED:
        return losses_of(tw_reshape(scores, TW_SHAPE((int64_t)BATCH * LENGTH, CLASSES)), 1, false);
    case PICKED_ON_OTHER_AXIS:
        return losses_of(scores, 1, false);
    case TWO_ARE_PICKED:
        return tw_gather(scores, tw_drawn(TW_I64, TW_SHAPE(BATCH, LENGTH, 2), 0, 4), axis);
    default:
        return losses_of(variant == SCORES_ARE_READ ? tw_also_read(scores) : scores, axis, false);
    }
}

START_TEST(a_likelihood_of_log_softmax_is_a_cross_entropy)
{
    tw_assert_recognized(likelihood, _i, TW_FUSE_CROSS_ENTROPY, &tw_op_cross_entropy);
    ck_assert_uint_eq(tw_take_census(likelihood, _i, 0, &tw_op_softmax).count, 0);
}
END_TEST

START_TEST(a_near_miss_keeps_its_softmax)
{
    tw_assert_left_alone(likelihood, _i, &tw_op_cross_entropy);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("loss patterns");
    TCase *tests = tw_test_case(suite, "losses");
    tcase_add_loop_test(tests, every_spelling_of_a_head_is_recognized, 0,
                        TW_COUNT_OF(spellings) * BASIC_FORMS);
    tcase_add_loop_test(tests, a_near_miss_keeps_its_logits, 0, TW_COUNT_OF(misses));
    tcase_add_loop_test(tests, a_likelihood_of_log_softmax_is_a_cross_entropy, 0, FIRST_MISS);
    tcase_add_loop_test(tests, a_near_miss_keeps_its_softmax, FIRST_MISS, LIKELIHOOD_COUNT);
    return suite;
}
