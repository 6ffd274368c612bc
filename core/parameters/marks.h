/* What PyTorch's default exporter records in a model's metadata. Text that is not understood counts
 * as absent. */
#ifndef TW_PARAMETERS_MARKS_H
#define TW_PARAMETERS_MARKS_H

#include "core/base/text.h"
#include "core/onnx/model.h"

#define TW_KIND_KEY "pkg.torch.export.graph_signature.InputSpec.kind"
#define TW_FOLDED_FROM_KEY "pkg.onnxscript.optimizer.folded_from"
#define TW_PARAMETER_KIND "PARAMETER"
/* Follows its source's name in that of a folded tensor which we have restored. */
#define TW_FOLDED_SUFFIX "_folded"

/* What the calls show of a tensor that the file lacks, from the weakest evidence to the strongest.
 */
typedef enum tw_trace {
    TW_NO_TRACE,    /* it was unused, or vanished with the calls that read it */
    TW_TRACE_ALIAS, /* its module reads another's tensor in its place, as a tied one's does */
    TW_TRACE_FUSED, /* it went into a layer with a batch norm */
    TW_TRACE_READ,  /* a call reads it */
} tw_trace;

/* A parameter, buffer or constant of the PyTorch module, from the graph's signature. */
typedef struct tw_module_tensor {
    const char *name; /* as in its state_dict */
    const char *kind;
    bool is_parameter;
    bool is_in_file; /* as an initializer, or folded into one */
    size_t position; /* in the signature */
    tw_trace trace;  /* from tw_marks_trace */
} tw_module_tensor;

typedef struct tw_mark {
    const char *kind;         /* NULL if it has none */
    tw_text_list folded_from; /* all the tensors that went into it */
    /* The module's parameters that it stands for: itself, or those that it was folded from. */
    tw_text_list sources;
    /* What the calls that were folded into it did, beyond rearranging elements. */
    bool is_part, is_computed;
} tw_mark;

/* Folding a batch norm into a layer leaves its weight's name, but no mark. */
static inline bool tw_mark_is_stripped(const tw_mark *mark)
{
    return !mark->kind && mark->folded_from.count == 0 && mark->sources.count > 0;
}

typedef struct tw_marks {
    bool present;                          /* whether the file has a signature or any kinds */
    tw_mark *items;                        /* for each of model->initializers */
    TW_VECTOR(tw_module_tensor *) tensors; /* in the signature's order */
    tw_map by_name;                        /* to tw_module_tensor */
    tw_map by_placeholder;                 /* to the same, by the names that calls use */
} tw_marks;

TW_MUST_USE tw_status tw_marks_read(const tw_model *model, tw_arena *arena, tw_marks *out_marks);
/* Gives each of the module's tensors its trace. */
TW_MUST_USE tw_status tw_marks_trace(const tw_model *model, tw_arena *arena, const tw_marks *marks);

/* What follows the last dot of a name in the state_dict. */
const char *tw_leaf_name(const char *name);
/* Gives the tensor of module that has the same leaf name, or NULL. */
TW_MUST_USE tw_status tw_marks_find_namesake(const tw_marks *marks, const char *module,
                                             const char *name, tw_arena *arena,
                                             tw_module_tensor **out_tensor);

/* The call of an ATen op that a node comes from. Several nodes may come from one. */
typedef struct tw_call {
    const char *text;       /* tells it from all others; NULL if the node records no call */
    const char *op;         /* such as "linear"; "" if there is none */
    const char *module;     /* the innermost that made the call; "" for the outermost */
    tw_text_list arguments; /* the positional ones, as they are written */
    tw_text_list tensors; /* the names of those that are tensors or in lists of them; "" for None */
} tw_call;

TW_MUST_USE tw_status tw_call_read(const Onnx__NodeProto *node, tw_arena *arena, tw_call *out_call);
/* Whether the call is of a batch norm that the export folded into this node. */
bool tw_call_is_fused(const tw_call *call, const Onnx__NodeProto *node);

#endif
