"""Ties that an export split, equal values that it merged, and gradients that it cannot record."""

import numpy as np
import onnx
import pytest
from harness import assert_refused, read_weights, run, run_json
from onnx.helper import make_node
from weight_tools import (
    INSPECT,
    TRAIN,
    assert_close,
    change_model,
    decisions,
    from_call,
    mark_as_exported,
    mark_as_torchscript,
    moved,
    mse_gradient,
    normal,
    save_regression,
    step,
    trained,
)

pytestmark = pytest.mark.usefixtures("folder")
TABLE = normal(11, 4)
IDS = np.array([3, 2, 7, 2, -9, 10])


def save_language_model(head=None, lookup=None):
    """y = table[x] head, where head is the table behind a Transpose unless it is given."""
    nodes = [
        lookup or make_node("Gather", ["table", "x"], ["rows"]),
        make_node("MatMul", ["rows", "head"], ["y"]),
    ]
    if head is None:
        nodes.insert(1, make_node("Transpose", ["table"], ["head"]))
    weights = {"table": TABLE} | ({} if head is None else {"head": head})
    _, label = save_regression(nodes, weights, IDS, width=11)
    return label


def table_gradients(label, head=TABLE.T):
    """Through the lookup, and through the head."""
    errors = mse_gradient(TABLE[IDS] @ head, label)
    looked_up = np.zeros_like(TABLE)
    np.add.at(looked_up, IDS, errors @ head.T)
    return looked_up, errors.T @ TABLE[IDS]


@pytest.mark.parametrize("evidence", ["values", "source", "option"])
def test_a_split_tie_has_one_summed_gradient_and_is_written_back_to_both(evidence):
    label = save_language_model(normal(4, 11, seed=1) if evidence == "option" else TABLE.T.copy())
    if evidence == "source":
        mark_as_exported(["table"], folded={"head": ["table"]})
    flags = ["--tie=table=head"] if evidence == "option" else []

    after, told = step(*flags)
    assert_close(after["table"], TABLE - sum(table_gradients(label)))
    np.testing.assert_array_equal(after["head"], after["table"].T)
    assert told.count("'head' is tied to 'table', transposed") == 1
    assert decisions(*flags)["head"]["tied_to"] == "table"
    assert run_json(*INSPECT, *flags)["parameter_count"] == TABLE.size


def test_a_split_tie_has_one_adam_state():
    tables = []
    for head in (None, TABLE.T.copy()):
        save_language_model(head)
        run(*TRAIN, "--loss=mse", "--steps=5", "--learning-rate=0.1")
        tables.append(read_weights("saved.onnx")["table"])
    assert_close(*tables)


def test_only_training_tells_of_a_tie():
    save_language_model(TABLE.T.copy())
    assert "tied" in run(*INSPECT).stdout
    assert "tied" not in run("eval", "model.onnx", "--test-data=data.npz", "--loss=mse").stderr
    assert "tied" not in run("run", "model.onnx", "--input=data.npz", "--output-dir=out").stderr


def test_a_pattern_for_one_form_of_a_tie_applies_to_all():
    save_language_model(TABLE.T.copy())
    assert trained("--freeze=head") == set()
    assert trained("--freeze=*", "--train=head") == {"table", "head"}


def test_ties_by_value_need_exact_transposes_that_are_no_coincidence():
    large = normal(70, 45)
    nearly = large.T.copy()
    nearly[44, 69] += 1
    weights = {
        "large": large,
        "large.copy": large,
        "nearly": nearly,
        "large.turned": large.T.copy(),
        "large.copy.turned": large.T.copy(),
        "eye": np.eye(4, dtype=np.float32),
        "eye.copy": np.eye(4, dtype=np.float32),
        "zeros": np.zeros((2, 3), np.float32),
        "zeros.turned": np.zeros((3, 2), np.float32),
    }
    save_regression([make_node("MatMul", ["x", "eye"], ["y"])], weights)
    ties = {name: entry["tied_to"] for name, entry in decisions().items() if entry["tied_to"]}
    assert ties == {"large.turned": "large", "large.copy.turned": "large.copy"}
    np.testing.assert_array_equal(step()[0]["large.turned"], large.T)


@pytest.mark.parametrize("name", ["table", "head"])
def test_untie_undoes_a_tie(name):
    looked_up, multiplied = table_gradients(save_language_model(TABLE.T.copy()))
    after, told = step(f"--untie={name}")
    assert_close(after["table"], TABLE - looked_up)
    assert_close(after["head"], (TABLE - multiplied).T)
    assert "tied" not in told


@pytest.mark.parametrize("external", [False, True])
def test_untie_gives_each_consumer_its_own_copy(external):
    looked_up, multiplied = table_gradients(save_language_model())
    onnx.save(
        onnx.load("model.onnx"), "model.onnx", save_as_external_data=external, size_threshold=0
    )
    after, _ = step("--untie=table")
    assert_close(after["table"], TABLE - looked_up)
    assert_close(after["table_1"], TABLE - multiplied)


def test_a_copy_is_declared_as_an_input_where_the_format_demands_it():
    save_language_model()

    def make_old(model):
        model.ir_version, model.opset_import[0].version = 3, 9
        table = onnx.helper.make_tensor_value_info("table", onnx.TensorProto.FLOAT, TABLE.shape)
        model.graph.input.append(table)

    change_model(make_old)
    assert set(step("--untie=table")[0]) == {"table", "table_1"}


@pytest.mark.parametrize(
    ("flag", "fragments"),
    [
        ("--tie=table", ["tie", "'table'", "two names"]),
        ("--tie=table=haed", ["'haed'", "did you mean 'head'"]),
        ("--tie=table=head", ["[11, 4]", "[4, 5]", "transposed shapes"]),
        ("--untie=tabel", ["untie", "did you mean 'table'"]),
        ("--untie=head", ["'head' is not tied"]),
        ("--stop-gradient=row", ["stop-gradient", "did you mean 'rows'"]),
        ("--padding-index=table", ["expected NAME=ROW"]),
        ("--padding-index=tabel=0", ["did you mean 'table'"]),
        ("--padding-index=table=11", ["has 11 rows", "no row 11"]),
        ("--padding-index=head=0", ["no Gather", "'head'"]),
    ],
)
def test_a_wrong_name_or_shape_is_an_error(flag, fragments):
    save_language_model(normal(4, 5))
    assert_refused([*TRAIN, "--loss=mse", flag], *fragments)


@pytest.mark.parametrize("source", ["--padding-index=table=2", "--padding-index=table=-9", "call"])
def test_a_padding_row_gets_no_gradient_from_lookups(source):
    lookup = make_node("Gather", ["table", "x"], ["rows"])
    if source == "call":
        from_call(lookup, "embedding", "%p_table, %x, 2")
    looked_up, multiplied = table_gradients(save_language_model(lookup=lookup))
    assert looked_up[2].all()
    looked_up[2] = 0
    after, _ = step(*([] if source == "call" else [source]))
    assert_close(after["table"], TABLE - looked_up - multiplied)


def test_stop_gradient_detaches_a_teacher_that_shares_the_students_weight():
    w = normal(4, 4)
    nodes = [
        make_node("MatMul", ["x", "w"], ["student"]),
        make_node("Tanh", ["x"], ["view"]),
        make_node("MatMul", ["view", "w"], ["teacher"]),
        make_node("Sub", ["student", "teacher"], ["y"]),
    ]
    x, label = save_regression(nodes, {"w": w})
    errors = mse_gradient((x - np.tanh(x)) @ w, label)
    assert_close(step("--stop-gradient=teacher")[0]["w"], w - x.T @ errors)
    assert_close(step()[0]["w"], w - (x - np.tanh(x)).T @ errors)


def test_stop_gradient_applies_to_one_form_of_a_tie():
    looked_up, _ = table_gradients(save_language_model(TABLE.T.copy()))
    assert_close(step("--stop-gradient=head")[0]["table"], TABLE - looked_up)


ONES, ZEROS = np.ones(4, np.float32), np.zeros(4, np.float32)
FRESH = {
    "a.weight": ONES,
    "a.bias": ZEROS,
    "b.weight": ONES,
    "b.bias": ZEROS,
    "b.mean": ZEROS,
    "b.var": ONES,
}


def two_norms(names):
    """A layer norm and a batch norm in training mode, which read these six tensors."""
    first = make_node("LayerNormalization", ["x", *names[:2]], ["h"])
    second = make_node("BatchNormalization", ["h", *names[2:]], ["y", "m", "v"], training_mode=1)
    return [
        from_call(first, "layer_norm", "%x, [4], %p_a_weight, %p_a_bias"),
        from_call(second, "batch_norm", "%h, %p_b_weight, %p_b_bias, %p_b_mean, %p_b_var, True"),
    ]


@pytest.mark.parametrize("exporter", ["default", "script"])
def test_equal_values_that_the_export_merged_train_apart_under_their_own_names(exporter):
    save_regression(two_norms(list(FRESH)), FRESH)
    expected, _ = step()

    survivors = {name: "a.weight" if value is ONES else "a.bias" for name, value in FRESH.items()}
    kept = {name: FRESH[name] for name in survivors.values()}
    if exporter == "default":
        save_regression(two_norms(list(survivors.values())), kept)
        mark_as_exported(list(FRESH)[:4], list(FRESH)[4:])
    else:
        aliases = [
            make_node("Identity", [survivors[name]], [name], name=f"Identity_{i}")
            for i, name in enumerate(list(FRESH)[2:])
        ]
        save_regression(aliases + two_norms(list(FRESH)), kept)
        mark_as_torchscript()

    after, told = step()
    assert "merged" in told
    assert after.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(after[name], value, err_msg=name)
    again = run_json("inspect", "saved.onnx")
    assert again["parameter_count"] == 16
    assert again["notices"] == again["warnings"] == []


def test_equal_parameters_are_never_merged_and_a_shared_one_is_never_split():
    weights = {"a": normal(4), "b": normal(4), "shared": ONES}
    nodes = [
        make_node("Identity", ["shared"], ["again"], name="Identity_0"),
        make_node("Mul", ["x", "a"], ["h"]),
        make_node("Add", ["h", "b"], ["g"]),
        make_node("Sum", ["g", "shared", "again"], ["y"]),
    ]
    x, label = save_regression(nodes, weights)
    errors = mse_gradient(x * weights["a"] + weights["b"] + 2, label)
    after, _ = step()
    assert after.keys() == weights.keys()
    assert_close(after["a"], weights["a"] - (errors * x).sum(axis=0))
    assert_close(after["b"], weights["b"] - errors.sum(axis=0))
    assert_close(after["shared"], ONES - 2 * errors.sum(axis=0))


def test_a_constant_that_was_merged_with_a_parameter_stays_constant():
    plain = make_node("LayerNormalization", ["x", "gain"], ["h"])
    nodes = [
        from_call(plain, "layer_norm", "%x, [4]"),
        from_call(make_node("Mul", ["h", "gain"], ["y"]), "mul", "%h, %p_gain"),
    ]
    save_regression(nodes, {"gain": ONES})
    mark_as_exported(["gain"])
    assert moved({"gain": ONES, "constant": ONES}) == {"gain"}


def test_a_merge_beyond_repair_is_reported_with_the_way_to_untie():
    nodes = [
        from_call(make_node("Mul", ["x", "select"], ["h"]), "mul", "%x, %select"),
        from_call(make_node("Mul", ["h", "select"], ["y"]), "mul", "%h, %select_1"),
    ]
    save_regression(nodes, {"select": ONES})
    mark_as_exported(["gains"], folded={"select": ["gains"]})
    (warning,) = run_json(*INSPECT)["warnings"]
    for fragment in ("'gains'", "--untie", "optimize=False"):
        assert fragment in warning
    assert trained("--untie=gains") == {"select", "select_1"}
