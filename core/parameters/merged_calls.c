/* PyTorch's default exporter keeps one of all small initializers that are equal, as every norm's
 * scale is in a fresh model. The call that each consumer comes from still names the one it meant.
 */
#include <string.h>

#include "core/parameters/steps.h"

#define ANY_INPUT SIZE_MAX
#define NO_TENSOR SIZE_MAX
/* That of g1 and g2. */
#define SURE_LIKENESS 0.5

/* What an operand was before the merge. */
typedef enum claim_kind {
    ITSELF,
    UNCLEAR,
    A_CONSTANT,
    A_LOST_TENSOR, /* of the module */
    A_FUSED_BIAS,
} claim_kind;

typedef struct claim {
    claim_kind kind;
    const char *name; /* for its initializer, if it needs one */
    const tw_module_tensor *lost;
    bool is_guess;
} claim;

/* An initializer that has several uses. */
typedef struct survivor {
    tw_survey *survey;
    const Onnx__TensorProto *proto;
    const tw_mark *mark;
    const tw_module_tensor *own; /* what it is or was folded from; NULL for a constant */
    tw_map copies;               /* from the name of a claim to that of its initializer */
    tw_map views;                /* from an operand that is a view of something to its claim */
    tw_map *taken;               /* the lost tensors that any survivor's views have claimed */
    const tw_map *spares;        /* see index_spares */
} survivor;

typedef TW_VECTOR(const tw_module_tensor *) tensor_list;

/* Where a node's input is not its call's tensor of the same position. */
static const struct {
    const char *call, *op;
    size_t input, tensor;
} moved_operands[] = {
    {"addmm", "Gemm", 0, 1},
    {"addmm", "Gemm", 1, 2},
    {"addmm", "Gemm", 2, 0},
    {"group_norm", "Add", ANY_INPUT, 2},
    {"group_norm", "InstanceNormalization", ANY_INPUT, NO_TENSOR},
    {"group_norm", "Mul", ANY_INPUT, 1},
    {"linear", "Add", ANY_INPUT, 2},
    {"linear", "Transpose", 0, 1},
    {"rsub", "Sub", 0, NO_TENSOR},
    {"rsub", "Sub", 1, 0},
};

/* "" if the call has no tensor for this operand. */
static const char *tensor_for(const tw_call *call, tw_use use)
{
    size_t position = use.input;
    for (size_t i = 0; i < TW_COUNT_OF(moved_operands); i++)
        if (strcmp(call->op, moved_operands[i].call) == 0 &&
            tw_onnx_node_is(use.node, moved_operands[i].op) &&
            (moved_operands[i].input == ANY_INPUT || moved_operands[i].input == use.input))
            position = moved_operands[i].tensor;
    return position < call->tensors.count ? call->tensors.items[position] : "";
}

static const tw_module_tensor *behind_placeholder(const survivor *self, const char *name)
{
    return tw_map_find_name(&self->survey->marks.by_placeholder, name);
}

static bool mentions_survivor(const survivor *self, const tw_call *call)
{
    const tw_text_list *folded_from = &self->mark->folded_from;
    for (size_t i = 0; i < call->tensors.count; i++) {
        const char *name = call->tensors.items[i];
        if (strcmp(name, self->proto->name) == 0 || behind_placeholder(self, name) == self->own)
            return true;
        for (size_t j = 0; j < folded_from->count; j++)
            if (strcmp(name, folded_from->items[j]) == 0)
                return true;
    }
    return false;
}

/* Whether each of the call's tensors is something else, so that none can be this operand. */
static bool is_accounted_for(const survivor *self, const tw_call *call)
{
    for (size_t i = 0; i < call->tensors.count; i++) {
        const char *name = call->tensors.items[i];
        const tw_module_tensor *tensor = behind_placeholder(self, name);
        if (name[0] != '\0' && !(tensor && tensor->is_in_file) &&
            !tw_uses_defines(&self->survey->uses, name))
            return false;
    }
    return true;
}

static claim claim_lost(const tw_module_tensor *tensor)
{
    return (claim){.kind = A_LOST_TENSOR, .name = tensor->name, .lost = tensor};
}

/* The part of its name that is its module's. */
static size_t module_length(const tw_module_tensor *tensor)
{
    return (size_t)(tw_leaf_name(tensor->name) - tensor->name);
}

/* False when memory runs out. */
static bool add_spare(tw_map *spares, tw_arena *arena, const tw_module_tensor *tensor)
{
    tensor_list *siblings = tw_map_find(spares, tensor->name, module_length(tensor));
    if (!siblings) {
        siblings = tw_arena_allocate(arena, 1, sizeof *siblings);
        if (!siblings || !tw_map_put(spares, arena, tensor->name, module_length(tensor), siblings))
            return false;
    }
    return TW_APPEND(arena, siblings, tensor);
}

/* Lists by module the lost parameters that only a view can have stood for. That leaves out any
 * whose name another module still has, since the views of that one will claim it. */
static tw_status index_spares(const tw_marks *marks, tw_arena *arena, tw_map *spares)
{
    tw_map leaves_in_file = {0};
    for (size_t i = 0; i < marks->tensors.count; i++) {
        tw_module_tensor *tensor = marks->tensors.items[i];
        if (tensor->is_in_file &&
            !tw_map_put_name(&leaves_in_file, arena, tw_leaf_name(tensor->name), tensor))
            return tw_out_of_memory();
    }
    for (size_t i = 0; i < marks->tensors.count; i++) {
        const tw_module_tensor *tensor = marks->tensors.items[i];
        bool is_spare = tensor->is_parameter && tensor->trace == TW_NO_TRACE &&
                        !tw_map_find_name(&leaves_in_file, tw_leaf_name(tensor->name));
        if (is_spare && !add_spare(spares, arena, tensor))
            return tw_out_of_memory();
    }
    return NULL;
}

/* The share of the shorter name with which both start or end. */
static double likeness(const char *a, const char *b)
{
    size_t a_length = strlen(a);
    size_t b_length = strlen(b);
    size_t shorter = a_length < b_length ? a_length : b_length;
    size_t common = 0;
    while (common < shorter && a[common] == b[common])
        common++;
    for (size_t i = 1; common < shorter && a[a_length - i] == b[b_length - i]; i++)
        common++;
    return shorter > 0 ? (double)common / (double)shorter : 0;
}

/* For a further view in a module that has had one of known. It is known again if the module has
 * lost nothing else, and otherwise the lost parameter with the likest name. The other names of a
 * tied parameter come before it in the signature, so such a one is a guess too. */
static claim claim_further_view(const survivor *self, const tw_module_tensor *known)
{
    const tensor_list *siblings = tw_map_find(self->spares, known->name, module_length(known));
    claim best = known == self->own ? (claim){.kind = ITSELF} : claim_lost(known);
    double best_likeness = -1;
    for (size_t i = 0; siblings && i < siblings->count; i++) {
        const tw_module_tensor *sibling = siblings->items[i];
        if (sibling == known)
            continue;
        double found = likeness(tw_leaf_name(sibling->name), tw_leaf_name(known->name));
        if (!tw_map_find_name(self->taken, sibling->name) && found > best_likeness) {
            best = claim_lost(sibling);
            best.is_guess = found < SURE_LIKENESS || sibling->position < known->position;
            best_likeness = found;
        } else if (best_likeness < 0) {
            best = (claim){.kind = UNCLEAR};
        }
    }
    return best;
}

/* If the survivor is a.scale and the call is module b's, that module's first view is of b.scale. */
static tw_status claim_by_module(const survivor *self, const tw_call *call, claim *out_claim)
{
    tw_arena *arena = self->survey->arena;
    tw_module_tensor *namesake;
    TW_TRY(tw_marks_find_namesake(&self->survey->marks, call->module, self->own->name, arena,
                                  &namesake));
    if (self->mark->is_part || !namesake || (namesake != self->own && namesake->is_in_file))
        *out_claim = (claim){.kind = UNCLEAR};
    else if (namesake == self->own || tw_map_find_name(self->taken, namesake->name))
        *out_claim = claim_further_view(self, namesake);
    else
        *out_claim = claim_lost(namesake);

    if (out_claim->lost && !tw_map_put_name(self->taken, arena, out_claim->name, namesake))
        return tw_out_of_memory();
    return NULL;
}

/* For an operand that the call knows only as a view of something. */
static tw_status claim_view(survivor *self, const tw_call *call, const char *operand,
                            claim *out_claim)
{
    claim *known = tw_map_find_name(&self->views, operand);
    if (known) {
        *out_claim = *known;
        return NULL;
    }
    TW_TRY(claim_by_module(self, call, out_claim));
    known = tw_arena_copy(self->survey->arena, out_claim, sizeof *known);
    if (!known || !tw_map_put_name(&self->views, self->survey->arena, operand, known))
        return tw_out_of_memory();
    return NULL;
}

static tw_status claim_by_call(survivor *self, tw_use use, claim *out_claim)
{
    tw_call call;
    TW_TRY(tw_call_read(use.node, self->survey->arena, &call));
    if (!call.text)
        return NULL;
    if (tw_call_is_fused(&call, use.node)) {
        out_claim->kind = UNCLEAR;
        return NULL;
    }

    const char *operand = tensor_for(&call, use);
    const tw_module_tensor *named = behind_placeholder(self, operand);
    if (named && !named->is_in_file)
        *out_claim = claim_lost(named);
    else if (!self->own || mentions_survivor(self, &call))
        return NULL;
    else if (named)
        out_claim->kind = UNCLEAR;
    else if (operand[0] == '\0' || is_accounted_for(self, &call))
        *out_claim = (claim){.kind = A_CONSTANT, .name = "constant"};
    else
        return claim_view(self, &call, operand, out_claim);
    return NULL;
}

static tw_status find_claim(survivor *self, tw_use use, claim *out_claim)
{
    *out_claim = (claim){.kind = ITSELF};
    if (use.node_index == TW_IN_SUBGRAPH || tw_use_reads_only_shape(use))
        return NULL;
    size_t weight = tw_survey_fused_weight(self->survey, use);
    if (weight == TW_NO_INITIALIZER)
        return claim_by_call(self, use, out_claim);

    out_claim->kind = A_FUSED_BIAS;
    out_claim->name = tw_arena_format(self->survey->arena, "%s_bias",
                                      tw_survey_tensor(self->survey, weight)->name);
    return out_claim->name ? NULL : tw_out_of_memory();
}

/* Marks the copy as the exporter would have, so that the saved model reads the same way. A folded
 * form does not take its source's name, since its layout differs. Returns its name. */
static const char *add_copy(const survivor *self, claim wanted, tw_edit *edit)
{
    tw_arena *arena = self->survey->arena;
    bool is_folded = wanted.lost && ((self->own && self->mark->folded_from.count > 0) ||
                                     tw_uses_defines(&self->survey->uses, wanted.name));
    const char *name = tw_edit_new_name(
        edit, is_folded ? tw_arena_format(arena, "%s" TW_FOLDED_SUFFIX, wanted.name) : wanted.name);
    Onnx__TensorProto *copy = tw_edit_share_tensor(edit, self->proto, name);
    if (is_folded)
        tw_edit_add_metadata(edit, copy, TW_FOLDED_FROM_KEY,
                             tw_arena_format(arena, "['%s']", wanted.name));
    else if (wanted.lost)
        tw_edit_add_metadata(edit, copy, TW_KIND_KEY, wanted.lost->kind);
    return name;
}

static tw_status split_off(survivor *self, tw_use use, claim wanted, tw_edit *edit)
{
    const char *name = tw_map_find_name(&self->copies, wanted.name);
    if (!name) {
        name = add_copy(self, wanted, edit);
        if (!name ||
            !tw_map_put_name(&self->copies, self->survey->arena, wanted.name, (char *)name))
            return tw_out_of_memory();
        if (wanted.kind != A_CONSTANT)
            tw_examples_add(&self->survey->merges.restored, name);
        if (wanted.is_guess)
            tw_examples_add(&self->survey->merges.guessed, wanted.name);
    }
    tw_edit_set_input(edit, use, name);
    return NULL;
}

static tw_status split(survivor *self, tw_edit *edit)
{
    const tw_usage *usage = tw_uses_of(&self->survey->uses, self->proto->name);
    size_t remaining = usage->uses.count;
    if (remaining < 2)
        return NULL;
    claim *claims = tw_arena_allocate(self->survey->arena, remaining, sizeof *claims);
    if (!claims)
        return tw_out_of_memory();
    for (size_t i = 0; i < usage->uses.count; i++)
        TW_TRY(find_claim(self, usage->uses.items[i], &claims[i]));

    /* Backwards, so that the first use keeps the initializer if all others have left it. */
    for (size_t i = usage->uses.count; i-- > 0 && remaining > 1;) {
        if (claims[i].kind == UNCLEAR && self->mark->sources.count > 0)
            tw_examples_add(&self->survey->merges.unclear, self->mark->sources.items[0]);
        if (claims[i].name) {
            TW_TRY(split_off(self, usage->uses.items[i], claims[i], edit));
            remaining--;
        }
    }
    return NULL;
}

tw_status tw_split_by_calls(tw_survey *survey, tw_edit *edit)
{
    TW_TRY(tw_marks_trace(survey->model, survey->arena, &survey->marks));
    tw_map spares = {0};
    TW_TRY(index_spares(&survey->marks, survey->arena, &spares));
    tw_map taken = {0};
    for (size_t i = 0; i < survey->count; i++) {
        survivor self = {
            .survey = survey,
            .proto = survey->model->initializers.items[i].proto,
            .mark = &survey->marks.items[i],
            .taken = &taken,
            .spares = &spares,
        };
        const tw_text_list *sources = &self.mark->sources;
        self.own = tw_map_find_name(&survey->marks.by_name,
                                    sources->count > 0 ? sources->items[0] : self.proto->name);
        if (tw_dtype_is_float(tw_survey_tensor(survey, i)->dtype))
            TW_TRY(split(&self, edit));
    }
    return NULL;
}
