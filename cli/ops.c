/* The ops command, whose text is docs/ops.md. */
#include "load.h"
#include "report.h"

static const char behaviour[] =
    "\n"
    "## Where results may surprise\n"
    "\n"
    "| Topic | Behaviour |\n"
    "|---|---|\n"
    "| Shapes | Every shape must follow from the inputs' shapes and from the values of inputs "
    "and constants, never from trained or random values |\n"
    "| `Loop`, `Scan`, sequences | They are unrolled, so trip counts, conditions and positions "
    "must be known in the same way. Unrolling has [limits](limits.md). "
    "Sequences cannot be a model's inputs or outputs |\n"
    "| `If` | A condition that follows from shapes, constants and inputs of one bool or integer "
    "leaves only its branch. Under any other, both branches are computed and must agree in types "
    "and shapes; the one not taken gives no gradient, error or statistic |\n"
    "| Functions, subgraphs | They may nest, within [limits](limits.md). A subgraph's "
    "own initializers are constants |\n"
    "| Random ops, `Dropout` | The distributions are ONNX's, but the numbers are not those of "
    "other runtimes. They follow from `--seed`, the update and the node, on any device |\n"
    "| `Dropout`, `BatchNormalization` | Training uses each node's mode in the file. `eval` and "
    "`run` drop nothing, and use the running statistics unless the graph needs the updated ones "
    "|\n"
    "| `Resize` with `align_corners` | Where the scaled size is not whole, ONNX and PyTorch space "
    "the samples differently. A file whose producer is PyTorch gets PyTorch's spacing |\n"
    "| `Attention` | A row that is wholly masked gives zeros. `softcap` leaves masked keys hidden "
    "|\n"
    "| `Clip` | The gradient passes at the bounds, as in `torch.clamp` but not in ReLU6 |\n"
    "| Indices and labels | One that is out of range is an error, and leaves the weights as "
    "they were |\n"
    "| Mean losses | With every label ignored, the loss is 0 rather than NaN |\n"
    "| Gradients | None reaches an input that configures an op, such as `Resize`'s scales or "
    "`Dropout`'s ratio, or passes through running statistics |\n";

static void print_introduction(const json_t *root)
{
    const long long oldest = tw_cli_integer_member(root, "oldest_opset");
    printf("# ONNX ops\n\n"
           "This page is the output of `trainwright ops`. `trainwright inspect MODEL.onnx` names "
           "each node of\na model that is not supported.\n\n"
           "Trainwright takes ONNX's default domain at opsets %lld to %lld, and functions made of "
           "it. An older model\nworks if none of its ops had changed by opset %lld.\n\n"
           "## Element types\n\n",
           oldest, tw_cli_integer_member(root, "newest_opset"), oldest);

    const json_t *dtypes = json_object_get(root, "dtypes");
    for (size_t i = 0; i < json_array_size(dtypes); i++)
        printf("%s%s", i == 0 ? "" : ", ", json_string_value(json_array_get(dtypes, i)));
    puts(".\n\nStrings, complex numbers, 8-bit floats and types smaller than a byte are refused.");
}

static void print_supported(const json_t *ops)
{
    printf("\n## Supported ops\n\n"
           "Of these %zu, an op has no gradient only if its results do not vary smoothly with a "
           "float input.\n\n"
           "| Op | From opset | Gradient |\n|---|---|---|\n",
           json_array_size(ops));
    for (size_t i = 0; i < json_array_size(ops); i++) {
        const json_t *op = json_array_get(ops, i);
        printf("| `%s` | %lld | %s |\n", tw_cli_text_member(op, "name"),
               tw_cli_integer_member(op, "oldest_opset"),
               json_is_true(json_object_get(op, "gradient")) ? "yes" : "no");
    }
}

static void print_microsoft(const json_t *names)
{
    puts("\n## Ops that span ranks\n\n"
         "These ops of ONNX Runtime's domain `com.microsoft` are supported too, and all have "
         "gradients.\n[Sharded tensors](sharding.md) describes them.\n");
    for (size_t i = 0; i < json_array_size(names); i++)
        printf("- `%s`\n", json_string_value(json_array_get(names, i)));
}

static void print_refused(const json_t *ops)
{
    puts("\n## Refused ops\n\n| Op | Reason |\n|---|---|");
    for (size_t i = 0; i < json_array_size(ops); i++) {
        const json_t *op = json_array_get(ops, i);
        printf("| `%s` | %s |\n", tw_cli_text_member(op, "name"), tw_cli_text_member(op, "reason"));
    }
}

tw_exit tw_cli_ops(tw_job *job)
{
    tw_report *report;
    json_t *root;
    TW_CLI_TRY(tw_console_check(tw_report_ops(job->context, &report)));
    TW_CLI_TRY(tw_cli_report_parse(report, &root));

    if (tw_job_flag(job, "json")) {
        tw_cli_print_json(root);
    } else {
        print_introduction(root);
        fputs(behaviour, stdout);
        print_supported(json_object_get(root, "supported"));
        print_microsoft(json_object_get(root, "com.microsoft"));
        print_refused(json_object_get(root, "refused"));
    }
    json_decref(root);
    return TW_EXIT_DONE;
}
