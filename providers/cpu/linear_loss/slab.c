#include "linear_loss/slab.h"

#include "dnn/dnn.h"
#include "dnn/strides.h"
#include "scratch.h"

static tw_layout dense_matrix(tw_dtype dtype, int64_t rows, int64_t columns)
{
    return (tw_layout){dtype, .rank = 2, .dims = {rows, columns}, .strides = {columns, 1}};
}

static tw_layout first_rows(tw_layout matrix, int64_t rows)
{
    matrix.dims[0] = rows;
    return matrix;
}

typedef struct preparer {
    tw_device *device;
    size_t library_bytes; /* the most scratch that a product needs */
    tw_code code;
    tw_message *error;
} preparer;

/* c = a b, plus c if it accumulates. Gives NULL on failure, and from then on. */
static tw_kernel *prepare_product(preparer *state, tw_layout a, tw_layout b, tw_layout c,
                                  bool accumulates)
{
    if (state->code != TW_OK)
        return NULL;
    const tw_fused_matmul_attributes attributes = {.dtype = c.dtype};
    const tw_node_view node = {
        .struct_size = sizeof node,
        .op = TW_OP_FUSED_MATMUL,
        .attributes = &attributes,
        .attributes_size = sizeof attributes,
        .inputs = (tw_layout[]){a, b, c},
        .input_count = accumulates ? 3 : 2,
        .outputs = &c,
        .output_count = 1,
    };
    tw_kernel *kernel = NULL;
    size_t bytes = 0;
    state->code = tw_cpu_fused_matmul.prepare(state->device, &node, &kernel, &bytes, state->error);
    if (bytes > state->library_bytes)
        state->library_bytes = bytes;
    return state->code == TW_OK ? kernel : NULL;
}

tw_code tw_slab_prepare(tw_device *device, const tw_head *head, int64_t height, int64_t classes,
                        tw_slab_products *out_products, tw_message *out_error)
{
    tw_dtype dtype = tw_head_product_type(head);
    tw_layout given = first_rows(head->layouts[TW_HEAD_WEIGHTS], classes);
    tw_layout weights = given.dtype == dtype ? given : tw_as_packed(&given);
    weights.dtype = dtype;
    tw_layout x = dense_matrix(dtype, height, head->width);
    tw_layout dlogits = dense_matrix(dtype, classes, height);

    tw_slab_products products = {0};
    products.widening = tw_stage_plan(device, &given, &weights, false, &products.scratch_bytes);
    preparer state = {.device = device, .error = out_error};
    products.logits = prepare_product(&state, weights, tw_head_transposed(x),
                                      dense_matrix(TW_F32, classes, height), false);
    if (head->has[TW_HEAD_DX])
        products.dx = prepare_product(&state, tw_head_transposed(weights), dlogits,
                                      dense_matrix(TW_F32, head->width, height), true);
    if (head->has[TW_HEAD_DWEIGHTS])
        products.dweights = prepare_product(
            &state, dlogits, x, first_rows(head->layouts[TW_HEAD_DWEIGHTS], classes), true);
    products.library_offset = tw_scratch_reserve(&products.scratch_bytes, state.library_bytes);
    *out_products = products;
    return state.code;
}

static void release_product(tw_kernel *kernel)
{
    if (kernel)
        tw_cpu_fused_matmul.release(kernel);
}

void tw_slab_release(const tw_slab_products *products)
{
    release_product(products->logits);
    release_product(products->dx);
    release_product(products->dweights);
}

/* ---- Launching ---- */

static void *weights_in_product_type(const tw_slab_products *products,
                                     const tw_slab_operands *operands)
{
    void *weights = tw_stage_address(&products->widening, operands->weights, operands->scratch);
    tw_stage_move(&products->widening, operands->weights, weights);
    return weights;
}

tw_code tw_slab_find_logits(const tw_slab_products *products, const tw_slab_operands *operands,
                            tw_message *out_error)
{
    void *scratch = (char *)operands->scratch + products->library_offset;
    void *terms[] = {weights_in_product_type(products, operands), operands->x, operands->logits};
    return tw_cpu_fused_matmul.launch(products->logits, terms, scratch, NULL, out_error);
}

tw_code tw_slab_add_gradients(const tw_slab_products *products, const tw_slab_operands *operands,
                              tw_message *out_error)
{
    void *scratch = (char *)operands->scratch + products->library_offset;
    tw_code code = TW_OK;
    if (products->dweights) {
        void *terms[] = {operands->dlogits, operands->x, operands->dweights, operands->dweights};
        code = tw_cpu_fused_matmul.launch(products->dweights, terms, scratch, NULL, out_error);
    }
    if (products->dx && code == TW_OK) {
        void *weights = weights_in_product_type(products, operands);
        void *terms[] = {weights, operands->dlogits, operands->dx, operands->dx};
        code = tw_cpu_fused_matmul.launch(products->dx, terms, scratch, NULL, out_error);
    }
    return code;
}
