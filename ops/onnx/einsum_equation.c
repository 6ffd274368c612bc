#include "ops/onnx/einsum_equation.h"

#include <inttypes.h>
#include <string.h>

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
static const char ellipsis[] = "...";
static const char arrow[] = "->";

enum {
    FIRST_LETTER = TW_MAX_RANK,
    NO_LETTER = -1,
};

typedef struct parser {
    tw_lowering *lowering;
    tw_einsum_equation *equation;
    const char *text;
    const char *next;
    size_t uses[TW_EINSUM_LABEL_COUNT]; /* how many of the inputs' axes have each label */
    int ellipsis_rank;                  /* the most axes that an input's ellipsis stands for */
} parser;

/* A term as it is written. */
typedef struct spelling {
    const char *start;
    int letter_count;
    const char *letters[TW_MAX_RANK]; /* where they are in the text */
    bool has_ellipsis;
    int letters_before_ellipsis;
} spelling;

/* Fails over the text from place on. Returns false. */
static bool reject(const parser *state, const char *place, const char *format, ...) TW_PRINTF(3, 4);

static bool reject(const parser *state, const char *place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tw_status problem = tw_fail_list(TW_INVALID_MODEL, format, arguments);
    va_end(arguments);

    tw_graph *graph = state->lowering->graph;
    const char *where = "its end";
    if (*place)
        where = tw_graph_format(graph, "character %td ('%s')", place - state->text + 1, place);
    tw_graph_fail_with(graph, tw_annotate(problem, "equation '%s', at %s", state->text, where));
    return false;
}

/* ---- Reading terms ---- */

static int label_of(char character)
{
    const char *found = character ? strchr(letters, character) : NULL;
    return found ? FIRST_LETTER + (int)(found - letters) : NO_LETTER;
}

/* Moves past any spaces, and then past the token if it is there. */
static bool accept(parser *state, const char *token)
{
    state->next += strspn(state->next, " ");
    size_t length = strlen(token);
    if (strncmp(state->next, token, length) != 0)
        return false;
    state->next += length;
    return true;
}

/* Stops at the first character that cannot be part of a term. */
static bool read_term(parser *state, spelling *out_term)
{
    *out_term = (spelling){.start = state->next};
    for (;;) {
        if (accept(state, ellipsis)) {
            if (out_term->has_ellipsis)
                return reject(state, state->next - strlen(ellipsis),
                              "found a second ellipsis; expected at most one in a term");
            out_term->has_ellipsis = true;
            out_term->letters_before_ellipsis = out_term->letter_count;
        } else if (label_of(*state->next) == NO_LETTER) {
            return true;
        } else if (out_term->letter_count == TW_MAX_RANK) {
            return reject(state, state->next, "a term may have at most %d letters", TW_MAX_RANK);
        } else {
            out_term->letters[out_term->letter_count++] = state->next++;
        }
    }
}

/* Makes the ellipsis, if there is one, stand for the axes that the letters leave. */
static tw_einsum_term label_axes(const spelling *written, int rank)
{
    tw_einsum_term term = {0};
    for (int i = 0; i < written->letters_before_ellipsis; i++)
        term.labels[term.rank++] = label_of(*written->letters[i]);
    for (int left = rank - written->letter_count; left > 0; left--)
        term.labels[term.rank++] = FIRST_LETTER - left;
    for (int i = written->letters_before_ellipsis; i < written->letter_count; i++)
        term.labels[term.rank++] = label_of(*written->letters[i]);
    return term;
}

/* ---- The inputs ---- */

static const char *describe_label(const parser *state, int label)
{
    if (label < FIRST_LETTER)
        return "an axis of the ellipsis";
    return tw_graph_format(state->lowering->graph, "'%c'", letters[label - FIRST_LETTER]);
}

/* Sizes of 1 broadcast between inputs, but not along a diagonal of one. */
static bool record_sizes(parser *state, const spelling *written, size_t input)
{
    const tw_einsum_term *term = &state->equation->inputs[input];
    const int64_t *dims = state->lowering->inputs[input]->shape.dims;
    for (int axis = 0; axis < term->rank; axis++) {
        int label = term->labels[axis];
        int64_t *size = &state->equation->sizes[label];
        if (state->uses[label]++ == 0 || *size == 1)
            *size = dims[axis];

        int64_t expected = dims[axis] == 1 ? 1 : *size;
        for (int earlier = 0; earlier < axis; earlier++)
            if (term->labels[earlier] == label)
                expected = dims[earlier];
        if (dims[axis] != expected)
            return reject(state, written->start,
                          "%s has size %" PRId64 " on axis %d of input '%s'; expected %" PRId64
                          ", as before",
                          describe_label(state, label), dims[axis], axis,
                          state->lowering->node->input[input], expected);
    }
    return true;
}

static bool bind_input(parser *state, const spelling *written, size_t input)
{
    tw_shape shape = state->lowering->inputs[input]->shape;
    int unnamed = shape.rank - written->letter_count;
    if (unnamed < 0 || (unnamed > 0 && !written->has_ellipsis))
        return reject(state, written->start,
                      "input '%s' has shape %s; expected a rank of %s%d for this term",
                      state->lowering->node->input[input], tw_shape_format(shape).text,
                      written->has_ellipsis ? "at least " : "", written->letter_count);
    if (unnamed > state->ellipsis_rank)
        state->ellipsis_rank = unnamed;
    state->equation->inputs[input] = label_axes(written, shape.rank);
    return record_sizes(state, written, input);
}

static bool read_inputs(parser *state)
{
    size_t count = state->lowering->input_count;
    size_t input = 0;
    do {
        spelling written;
        if (!read_term(state, &written))
            return false;
        if (*state->next && *state->next != ',' && strncmp(state->next, arrow, strlen(arrow)) != 0)
            return reject(state, state->next, "expected a letter, '...', ',' or '->'");
        if (input == count)
            return reject(state, written.start, "found term %zu; expected %zu, one for each input",
                          input + 1, count);
        if (!bind_input(state, &written, input++))
            return false;
    } while (accept(state, ","));
    return input == count ||
           reject(state, state->next, "the terms end after %zu; expected %zu, one for each input",
                  input, count);
}

/* ---- The output ---- */

/* Without an ellipsis here, the inputs' one is summed, as in PyTorch. */
static bool read_output(parser *state)
{
    spelling written;
    if (!read_term(state, &written))
        return false;
    if (*state->next)
        return reject(state, state->next, "expected a letter, '...' or the end");

    for (int i = 0; i < written.letter_count; i++) {
        const char *letter = written.letters[i];
        if (state->uses[label_of(*letter)] == 0)
            return reject(state, letter, "the output has '%c'; expected a letter of an input",
                          *letter);
        if (strchr(written.start, *letter) != letter)
            return reject(state, letter, "the output has '%c' again; expected it once", *letter);
    }
    int rank = written.letter_count + (written.has_ellipsis ? state->ellipsis_rank : 0);
    if (!tw_lowering_allow_rank(state->lowering, (size_t)rank))
        return false;
    state->equation->output = label_axes(&written, rank);
    return true;
}

/* It has the axes of the ellipsis, and the letters that occur once. */
static bool imply_output(parser *state)
{
    int labels[TW_EINSUM_LABEL_COUNT];
    size_t rank = 0;
    for (int label = 0; label < TW_EINSUM_LABEL_COUNT; label++)
        if (label < FIRST_LETTER ? state->uses[label] > 0 : state->uses[label] == 1)
            labels[rank++] = label;
    if (!tw_lowering_allow_rank(state->lowering, rank))
        return false;
    state->equation->output.rank = (int)rank;
    memcpy(state->equation->output.labels, labels, rank * sizeof *labels);
    return true;
}

bool tw_einsum_read_equation(tw_lowering *lowering, tw_einsum_equation *out_equation)
{
    tw_attribute_require(lowering, "equation");
    const char *text = tw_attribute_text(lowering, "equation", "");
    *out_equation = (tw_einsum_equation){
        .inputs = tw_graph_allocate(lowering->graph, lowering->input_count, sizeof(tw_einsum_term)),
    };
    parser state = {.lowering = lowering, .equation = out_equation, .text = text, .next = text};
    if (tw_lowering_failed(lowering) || !read_inputs(&state))
        return false;
    return accept(&state, arrow) ? read_output(&state) : imply_output(&state);
}
