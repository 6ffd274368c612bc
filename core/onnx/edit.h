/* Deriving a changed model from one that may be shared. The two share their weights' memory.
 *
 * Running out of memory is remembered, and reported by tw_edit_finish. Until then, functions that
 * return a pointer may return NULL, and all accept such a result. Text is copied. */
#ifndef TW_ONNX_EDIT_H
#define TW_ONNX_EDIT_H

#include "core/onnx/parts.h"
#include "core/onnx/uses.h"

/* Nodes and initializers keep the indices that they have in the source until the edit ends. */
typedef struct tw_edit {
    tw_model *draft;
    Onnx__GraphProto *graph; /* the draft's main graph */
    tw_parts parts;
    tw_map names; /* of all tensors, once a new name has been asked for */
    size_t initializer_capacity, input_capacity;
    bool changed, failed;
} tw_edit;

TW_MUST_USE tw_status tw_edit_begin(tw_model *source, tw_edit *out_edit);
/* Takes the status of the editing, and ends it. If all went well and anything was changed, trades
 * the caller's reference to the source, in *model, for one to the result. */
TW_MUST_USE tw_status tw_edit_finish(tw_edit *edit, tw_status status, tw_model **model);

/* Reserves a name that no tensor has: this one, or else one with a number after it. */
const char *tw_edit_new_name(tw_edit *edit, const char *name);

/* use must lie in the main graph. */
void tw_edit_set_input(tw_edit *edit, tw_use use, const char *name);
/* Makes every node that reads one tensor of the main graph, in subgraphs too, read another. */
void tw_edit_redirect(tw_edit *edit, const char *name, const char *new_name);
/* Puts a node of two inputs, named after its output, before all others. This shifts the indices. */
void tw_edit_prepend_node(tw_edit *edit, const char *op_type, const char *first, const char *second,
                          const char *output);
void tw_edit_remove_node(tw_edit *edit, size_t index);
/* Replaces the one attribute of a Constant node. Borrows the data. */
void tw_edit_set_constant(tw_edit *edit, size_t node_index, const tw_tensor *value);

/* These append an initializer without metadata. The first shares the elements of a tensor of the
 * source, and the second copies them. */
Onnx__TensorProto *tw_edit_share_tensor(tw_edit *edit, const Onnx__TensorProto *source,
                                        const char *name);
Onnx__TensorProto *tw_edit_add_tensor(tw_edit *edit, const tw_tensor *tensor);
void tw_edit_add_metadata(tw_edit *edit, Onnx__TensorProto *tensor, const char *key,
                          const char *value);
/* Gives an initializer another valid shape of its rank, wherever it is declared, and returns its
 * new elements for the caller to fill. */
void *tw_edit_resize_initializer(tw_edit *edit, size_t index, tw_shape shape);

/* Adds or replaces an entry of the model's own metadata. */
void tw_edit_set_model_metadata(tw_edit *edit, const char *key, const char *value);

/* Sets the sizes of a declaration in edit->graph, which has this rank. They may be TW_FREE. */
void tw_edit_declare_shape(tw_edit *edit, Onnx__ValueInfoProto *declaration, tw_shape shape);

#endif
