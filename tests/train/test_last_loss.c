/* The latest batch's own value of each loss term. */
#include <math.h>

#include "tests/train/calls.h"

/* y = x at first, with the terms |y - label| and 3 (y - label)^2. */
static tw_trainer *create_trainer(const char *accumulation_steps)
{
    Onnx__ModelProto *model = tw_test_model(17);
    tw_test_model_input(model->graph, "x", TW_F64, TW_SHAPE(TW_FREE));
    tw_test_initializer(model->graph, "w", TW_F64, TW_SHAPE(1), (double[]){1});
    tw_test_node(model->graph, "Mul", "x w", "y");
    tw_test_model_output(model->graph, "y", TW_F64, TW_SHAPE(TW_FREE));
    return TW_TEST_TRAINER(model, "loss-term", "name=distance,loss=l1", "loss-term",
                           "name=square,loss=mse,weight=3", "learning-rate", "0",
                           "gradient-accumulation-steps", accumulation_steps);
}

static double last_loss(const tw_trainer *trainer, const char *term)
{
    double loss;
    TW_ASSERT_OK(tw_trainer_last_loss(trainer, term, &loss));
    return loss;
}

START_TEST(terms_are_unweighted_and_of_one_batch)
{
    tw_trainer *trainer = create_trainer(_i ? "2" : "1");
    ck_assert(isnan(last_loss(trainer, "square")));
    double x;
    const double label = 0;
    tw_batch *batch = tw_test_batch();
    tw_test_put(batch, "x", TW_F64, TW_SHAPE(1), &x);
    tw_test_put(batch, "label", TW_F64, TW_SHAPE(1), &label);
    for (int step = 0; step < 3; step++) {
        x = 2 + step;
        TW_ASSERT_OK(tw_trainer_step(trainer, batch, NULL));
        ck_assert_double_eq(last_loss(trainer, "distance"), x);
        ck_assert_double_eq(last_loss(trainer, "square"), x * x);
    }

    x = 7;
    TW_ASSERT_OK(tw_trainer_forward(trainer, batch, NULL, NULL, NULL));
    ck_assert_double_eq(last_loss(trainer, "square"), 49);
    TW_ASSERT_FAILS(tw_trainer_last_loss(trainer, "squares", &x), TW_NOT_FOUND,
                    "the nearest is 'square'");
    tw_batch_destroy(batch);
    tw_trainer_destroy(trainer);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("last loss");
    tcase_add_loop_test(tw_test_case(suite, "terms"), terms_are_unweighted_and_of_one_batch, 0, 2);
    return suite;
}
