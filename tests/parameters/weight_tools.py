"""Building small models, and seeing what one step does to their weights."""

import numpy as np
import onnx
from harness import read_weights, run, run_json
from onnx.helper import make_node, make_tensor_value_info, set_metadata_props
from small_models import save_model

EXAMPLES = 6
KIND = "pkg.torch.export.graph_signature.InputSpec.kind"
FOLDED_FROM = "pkg.onnxscript.optimizer.folded_from"
TRAIN = ("train", "model.onnx", "--train-data=data.npz", "--no-shuffle", "--save-model=saved.onnx")
INSPECT = ("inspect", "model.onnx")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def constant_node(name, array):
    return make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(np.asarray(array)))


def save_regression(nodes, weights, x=None, width=4):
    """Saves a model from x to y and data for the mse loss. Returns x and the label."""
    x = normal(EXAMPLES, 4, seed=90) if x is None else x
    label = normal(EXAMPLES, width, seed=91)
    save_model("model.onnx", nodes, {}, {"y": ["batch", width]}, weights)
    element_type = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    described = make_tensor_value_info("x", element_type, ["batch", *x.shape[1:]])
    change_model(lambda model: model.graph.input.append(described))
    np.savez("data.npz", x=x, label=label)
    return x, label


def change_model(change):
    model = onnx.load("model.onnx")
    change(model)
    onnx.save(model, "model.onnx")


def mark_as_exported(parameters, buffers=(), folded=None, unmarked=()):
    """Adds the default exporter's signature and marks. folded maps names to their sources."""
    kinds = dict.fromkeys(parameters, "PARAMETER") | dict.fromkeys(buffers, "BUFFER")
    lines = [f"{placeholder(name)}: {kind} target='{name}'" for name, kind in kinds.items()]
    signature = "\n".join(["", "# inputs", *lines, "x: USER_INPUT", "", "# outputs", ""])

    def mark(model):
        model.ir_version = 10
        set_metadata_props(
            model.graph, {"pkg.torch.export.ExportedProgram.graph_signature": signature}
        )
        for tensor in model.graph.initializer:
            if tensor.name in (folded or {}):
                set_metadata_props(tensor, {FOLDED_FROM: repr(folded[tensor.name])})
            elif tensor.name in kinds and tensor.name not in unmarked:
                set_metadata_props(tensor, {KIND: kinds[tensor.name]})

    change_model(mark)


def mark_as_torchscript():
    change_model(lambda model: setattr(model, "producer_name", "pytorch"))


def placeholder(name):
    return "p_" + name.replace(".", "_")


def from_call(node, op, arguments, module=""):
    """Records the ATen call that a node comes from, as the default exporter does."""
    target = f"call_function[target=torch.ops.aten.{op}.default]"
    call = f"%{node.output[0]} : [num_users=1] = {target}(args = ({arguments}), kwargs = {{}})"
    scopes = repr(["", module, node.output[0]])
    set_metadata_props(node, {"pkg.torch.onnx.fx_node": call, "pkg.torch.onnx.name_scopes": scopes})
    return node


def step(*flags, loss="mse"):
    """One step of SGD at a rate of 1. Returns the saved weights, and what the command told."""
    result = run(*TRAIN, f"--loss={loss}", "--optimizer=sgd", "--learning-rate=1", *flags)
    onnx.checker.check_model("saved.onnx", full_check=True)
    return read_weights("saved.onnx"), result.stderr


def moved(weights, *flags):
    """The names of the weights that a step changes."""
    after, _ = step(*flags)
    return {name for name in weights if not np.array_equal(after[name], weights[name])}


def decisions(*flags):
    return {entry["name"]: entry for entry in run_json(*INSPECT, *flags)["initializers"]}


def trained(*flags):
    return {name for name, entry in decisions(*flags).items() if entry["trained"]}


def mse_gradient(y, label):
    return 2 * (y - label) / y.size


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, equal_nan=False)
