"""The ops that pick, place and rearrange elements, where ONNX's node tests leave off."""

import numpy as np
import pytest
from harness import DEVICE_FLAGS, assert_refused, read_weights, run
from onnx import TensorProto, parser, save
from onnx.numpy_helper import from_array
from sweep import Sweep

NODES = 24
MAX_RANK = 12
COMBINERS = {
    "none": lambda _, update: update,
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def ints(*values):
    return np.array(values, np.int64)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def draw_tensor(sweep, least_rank=1):
    return sweep.normal(*sweep.integers(1, 4, sweep.pick(*range(least_rank, 5))))


def draw_axis(sweep, rank):
    return sweep.pick(*range(-rank, rank))


def draw_element_indices(sweep, x, axis):
    """They repeat, count from both ends, and may leave out the end of any other axis."""
    shape = [sweep.pick(size, size, (size + 1) // 2) for size in x.shape]
    shape[axis] = sweep.pick(1, 3, 6)
    size = x.shape[axis]
    return sweep.random.integers(-size, size, shape).astype(sweep.pick(np.int32, np.int64))


def element_target(position, indices, axis):
    target = list(position)
    target[axis] = indices[position]
    return tuple(target)


def draw_tuples(sweep, x, batch_dims=0):
    sizes = ints(*x.shape[batch_dims : sweep.pick(*range(batch_dims, x.ndim)) + 1])
    shape = (*x.shape[:batch_dims], *sweep.integers(1, 3, sweep.pick(0, 1, 2)), len(sizes))
    return sweep.random.integers(-sizes, sizes, shape)


def test_gather_elements(tmp_path):
    sweep, expected = Sweep(), []
    for _ in range(NODES):
        x = draw_tensor(sweep)
        axis = draw_axis(sweep, x.ndim)
        indices = draw_element_indices(sweep, x, axis)
        sweep.add("GatherElements", [x, indices], axis=axis)
        picked = [x[element_target(at, indices, axis)] for at in np.ndindex(indices.shape)]
        expected.append(np.reshape(picked, indices.shape))
    sweep.assert_all(expected, tmp_path)


def test_gather_nd(tmp_path):
    sweep = Sweep()
    for _ in range(NODES):
        x = draw_tensor(sweep)
        batch_dims = sweep.pick(*range(x.ndim))
        sweep.add("GatherND", [x, draw_tuples(sweep, x, batch_dims)], batch_dims=batch_dims)
    sweep.assert_all(sweep.from_onnxruntime(), tmp_path)


@pytest.mark.parametrize("reduction", COMBINERS)
def test_scatters(reduction, tmp_path):
    sweep, expected = Sweep(), []
    combine = COMBINERS[reduction]
    for _ in range(NODES // 2):
        x = draw_tensor(sweep)
        axis = draw_axis(sweep, x.ndim)
        indices = draw_element_indices(sweep, x, axis)
        updates = sweep.normal(*indices.shape)
        sweep.add("ScatterElements", [x, indices, updates], axis=axis, reduction=reduction)
        expected.append(y := x.copy())
        for at in np.ndindex(indices.shape):
            target = element_target(at, indices, axis)
            y[target] = combine(y[target], updates[at])

        tuples = draw_tuples(sweep, x)
        updates = sweep.normal(*tuples.shape[:-1], *x.shape[tuples.shape[-1] :])
        sweep.add("ScatterND", [x, tuples, updates], reduction=reduction)
        expected.append(y := x.copy())
        for at in np.ndindex(tuples.shape[:-1]):
            y[tuple(tuples[at])] = combine(y[tuple(tuples[at])], updates[at])
    sweep.assert_all(expected, tmp_path)


def test_scatter_combines_bools(tmp_path):
    sweep, expected = Sweep(), []
    x = np.array([False, False, True, True])
    updates = np.repeat([False, True, False, True], 256)
    for reduction, combine in COMBINERS.items():
        sweep.add("ScatterElements", [x, np.arange(4).repeat(256), updates], reduction=reduction)
        expected.append(combine(x, updates[::256]))
    sweep.assert_outputs(expected, tmp_path)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_crops_and_then_pads_by_any_amount(mode, tmp_path):
    sweep, expected = Sweep(), []
    fill = {"constant_values": np.float32(1.5)} if mode == "constant" else {}
    for _ in range(NODES):
        x = sweep.normal(*sweep.integers(1, 5, sweep.pick(1, 2, 3)))
        axes = sweep.random.permutation(x.ndim)[: sweep.pick(1, 2, 3)]
        pads = np.zeros((x.ndim, 2), np.int64)
        for axis in axes:
            pads[axis] = sweep.integers(-((x.shape[axis] - 1) // 2), sweep.pick(2, 11), 2)
        listed = axes - sweep.pick(0, x.ndim)
        sweep.add(
            "Pad", [x], [pads[axes].T.ravel(), fill.get("constant_values"), listed], mode=mode
        )

        crops = np.maximum(-pads, 0)
        kept = tuple(map(slice, crops[:, 0], x.shape - crops[:, 1]))
        expected.append(np.pad(x[kept], np.maximum(pads, 0), mode, **fill))
    sweep.assert_all(expected, tmp_path)


def test_rearrangements(tmp_path):
    sweep = Sweep()
    for _ in range(NODES // 3):
        x = draw_tensor(sweep, 2)
        axis = draw_axis(sweep, x.ndim)
        sweep.add("Tile", [x], [ints(*sweep.integers(1, 3, x.ndim))])
        sweep.add("Trilu", [x, np.array(sweep.pick(-5, -1, 0, 2))], upper=sweep.pick(0, 1))
        sweep.add("CenterCropPad", [x], [ints(sweep.pick(1, 2, 3, 7))], axes=[axis])
        k = ints(sweep.pick(1, x.shape[axis]))
        sweep.add("TopK", [x], [k], axis=axis, largest=sweep.pick(0, 1))
        sweep.nodes[-1].output.append(f"{sweep.nodes[-1].name}_order")

        time = sweep.pick(0, 1)
        lengths = ints(*sweep.integers(1, x.shape[time], x.shape[1 - time]))
        sweep.add("ReverseSequence", [x, lengths], time_axis=time, batch_axis=1 - time)

        side = sweep.pick(1, 2, 3)
        deep = sweep.normal(2, 2 * side * side, 2, 3)
        sweep.add("DepthToSpace", [deep], blocksize=side, mode=sweep.pick("DCR", "CRD"))
        sweep.add("SpaceToDepth", [sweep.normal(2, 2, side, 3 * side)], blocksize=side)
    sweep.assert_all(sweep.from_onnxruntime(), tmp_path)


def test_running_sums_and_products(tmp_path):
    sweep, expected = Sweep(opset=26), []
    for _ in range(NODES):
        op, function = sweep.pick(("CumSum", np.add), ("CumProd", np.multiply))
        x = draw_tensor(sweep)
        x[np.abs(x) < 0.2] = 0
        axis, exclusive, reverse = draw_axis(sweep, x.ndim), sweep.pick(0, 1), sweep.pick(0, 1)
        sweep.add(op, [x], [np.array(axis)], exclusive=exclusive, reverse=reverse)

        lines = np.moveaxis(x, axis, 0)
        y = np.empty_like(lines)
        for i in range(len(lines)):
            y[i] = function.reduce(
                lines[i + exclusive :] if reverse else lines[: i + 1 - exclusive]
            )
        expected.append(np.moveaxis(y, 0, axis))
    sweep.assert_all(expected, tmp_path)


def test_opset_9(tmp_path):
    sweep = Sweep(opset=9)
    x = sweep.normal(2, 3, 4)
    sweep.add("Pad", [x], pads=[0, 1, -1, 1, 0, 2], value=2.5)
    sweep.add("Pad", [x], pads=[0, 1, 2, 0, 2, 1], mode="reflect")
    sweep.add("Scatter", [x, ints(2, 0).reshape(2, 1, 1), sweep.normal(2, 1, 1)], axis=1)
    sweep.add("TopK", [x], k=2, axis=1)
    sweep.nodes[-1].output.append("order")
    sweep.add("Hardmax", [x])
    sweep.add("Hardmax", [x], axis=0)
    expected = sweep.from_onnxruntime()

    # Negative indices count from the end only from opset 11 on.
    sweep.add("OneHot", [ints(1, -1, 3)], [np.array(3), ints(0, 1)])
    sweep.assert_outputs([*expected, ints([0, 1, 0], [0, 0, 0], [0, 0, 0])], tmp_path)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint64", "float16", "float64"])
def test_every_type_moves(dtype, tmp_path):
    sweep = Sweep()
    x = sweep.random.integers(0, 3, (3, 4)).astype(dtype)
    sweep.add("GatherND", [x, ints([2], [-3])])
    sweep.add("GatherElements", [x, ints([2, 0, 1, 1])])
    sweep.add("ScatterND", [x, ints([1]), x[2:]])
    sweep.add("Pad", [x], [ints(1, 0, 0, 2)])
    sweep.add("Pad", [x], [ints(1, 0, 0, 2)], mode="wrap")
    sweep.add("Tile", [x], [ints(2, 3)])
    sweep.add("Trilu", [x])
    sweep.add("EyeLike", [x], k=-1)
    sweep.add("ReverseSequence", [x, ints(3, 1, 2, 1)])
    sweep.add("CenterCropPad", [x], [ints(4, 1)])
    expected = sweep.from_onnx()

    values = np.array([0, 1], dtype)
    sweep.add("OneHot", [ints(-1, 0, 2, -3)], [np.array(2), values])
    sweep.assert_outputs([*expected, values[ints([0, 1], [1, 0], [0, 0], [0, 0])]], tmp_path)


def test_extreme_sizes(tmp_path):
    sweep = Sweep()
    deep = sweep.normal(*[2, 1] * (MAX_RANK // 2))
    repeats = ints(*[1, 2, 2] * (MAX_RANK // 3))
    table = sweep.normal(2, 3)
    cases = [
        (np.tile(deep, repeats), "Tile", [deep], [repeats]),
        (deep[ints(1, 0)], "GatherND", [deep, ints([1], [0])], []),
        (zeros(0, 6), "Tile", [table], [ints(0, 2)]),
        (zeros(0, 3), "GatherND", [table, zeros(0, 1, dtype=np.int64)], []),
        (table, "ScatterND", [table, zeros(0, 2, dtype=np.int64), zeros(0)], []),
        (zeros(2, 0), "TopK", [table], [ints(0)]),
        (zeros(2, 0), "Hardmax", [zeros(2, 0)], []),
        (zeros(2, 0), "CumSum", [zeros(2, 0)], [np.array(1)]),
        (table, "ReverseSequence", [table, ints(0, 1, 0)], []),
        (zeros(2, 3), "Pad", [zeros(2, 0)], [ints(0, 1, 0, 2)]),
        (table, "Trilu", [table, np.array(np.iinfo(np.int64).min)], []),
    ]
    for _, *node in cases:
        sweep.add(*node)
    sweep.assert_outputs([case[0] for case in cases], tmp_path)


def test_symmetric_windows_match_numpy(tmp_path):
    sweep, expected = Sweep(), []
    for op, window in (("HannWindow", np.hanning), ("BlackmanWindow", np.blackman)):
        for size in (0, 1, 2, 5000):
            sweep.add(op, [], [np.array(size)], periodic=0, output_datatype=TensorProto.DOUBLE)
            expected.append(window(size))
    sweep.assert_outputs(expected, tmp_path)


X = zeros(2, 3)
HUGE = 2**62


@pytest.mark.parametrize(
    ("op", "inputs", "constants", "attributes", "message"),
    [
        (
            "GatherElements",
            [X, ints([0, 0, 2])],
            [],
            {},
            "index 2 is out of range; expected -2 to 1",
        ),
        ("GatherElements", [X, ints([0, 0, 0, 0])], [], {}, "no more than the data's [2, 3]"),
        ("GatherND", [X, ints([0, 3])], [], {}, "index 3 is out of range; expected -3 to 2"),
        ("GatherND", [X], [ints([-3, 0])], {}, "index -3 is out of range; expected -2 to 1"),
        ("GatherND", [X, ints(0, 0, 0)], [], {}, "a last size of at most 2"),
        ("GatherND", [X, ints([0])], [], {"batch_dims": 1}, "batch axis 0"),
        ("GatherND", [X, ints([0])], [], {"batch_dims": 2}, "'batch_dims' is 2; expected 0 to 1"),
        ("ScatterND", [X, ints([0]), X], [], {}, "has shape [2, 3]; expected [1, 3]"),
        ("ScatterND", [X, ints([0], [1]), X], [], {"reduction": "sum"}, "'sum'; expected one of"),
        (
            "ReverseSequence",
            [X, ints(1, 3, 1)],
            [],
            {},
            "length 3 is out of range; expected 0 to 2",
        ),
        ("TopK", [X], [ints(4)], {}, "k is 4; expected 0 to 3"),
        ("OneHot", [ints(0)], [np.array(0), zeros(2)], {}, "'depth' is 0"),
        ("Pad", [X], [ints(1, 1)], {}, "two amounts for each of 2 axes"),
        ("Pad", [X], [ints(-2, 0, 1, 0)], {"mode": "edge"}, "axis 0 has no elements"),
        ("Pad", [X], [ints(HUGE, 0, HUGE, 0)], {"mode": "wrap"}, "make axis 0 too long"),
        ("Pad", [X], [ints(HUGE, 0, 0, 0)], {"mode": "reflect"}, "too large"),
        ("CenterCropPad", [X], [ints(2)], {}, "a size for each of 2 axes"),
        ("Tile", [X], [ints(1, -1)], {}, "'repeats' is [1, -1]"),
        ("Tile", [X], [ints(HUGE, HUGE)], {}, "too many elements"),
        ("DepthToSpace", [zeros(1, 6, 1, 1)], [], {"blocksize": 2}, "6 channels"),
        (
            "SpaceToDepth",
            [zeros(1, 1, 2, 3)],
            [],
            {"blocksize": 2},
            "multiples of the block size 2",
        ),
        ("SpaceToDepth", [zeros(1, 1, 2, 2)], [], {"blocksize": 0}, "'blocksize' is 0"),
        ("HannWindow", [], [np.array(-1)], {}, "'size' is -1"),
    ],
)
def test_faults_name_the_node(op, inputs, constants, attributes, message, tmp_path):
    sweep = Sweep()
    sweep.add(op, inputs, constants, **attributes)
    assert_refused(sweep.command(tmp_path), f"{op} 'n0'", message)


LOOKUPS = {
    "Gather": lambda indices: indices,
    "GatherElements": lambda indices: indices[:, None].repeat(3, axis=1),
    "GatherND": lambda indices: indices[:, None],
}
REPEATED = np.random.default_rng(0).choice([0, -1, 4, 2], 5000, p=[0.1, 0.4, 0.49, 0.01])


@pytest.mark.parametrize("device", DEVICE_FLAGS)
@pytest.mark.parametrize("op", LOOKUPS)
@pytest.mark.parametrize("indices", [ints(0, -1, 4, 4), REPEATED], ids=len)
def test_a_row_gets_a_gradient_for_each_time_it_is_read(indices, op, device, folder):
    fed = LOOKUPS[op](indices)
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        lookup (int64{list(fed.shape)} indices) => (float loss) {{
            rows = {op}(table, indices)
            loss = ReduceSum<keepdims = 0>(rows)
        }}""")
    model.graph.initializer.append(from_array(zeros(5, 3), "table"))
    save(model, "model.onnx")
    np.savez("data.npz", indices=fed)
    run(
        *("train", "model.onnx", "--train-data=data.npz", *DEVICE_FLAGS[device]),
        *("--optimizer=sgd", "--learning-rate=1", "--steps=1", "--save-model=stepped.onnx"),
    )
    reads = np.bincount(indices % 5, minlength=5)
    np.testing.assert_array_equal(-read_weights("stepped.onnx")["table"].T, [reads] * 3)
