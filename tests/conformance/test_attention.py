"""What ONNX's node tests leave out of Attention, RotaryEmbedding and TensorScatter."""

import numpy as np
import pytest
from objective import Objective
from onnx.reference import ReferenceEvaluator
from single_node import SingleNode, random_floats

pytestmark = pytest.mark.usefixtures("folder")

# The second query sees no key.
VISIBLE = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]], bool)


def attention(inputs=None, **attributes):
    operands = random_floats(Q=(2, 4, 3, 2), K=(2, 2, 4, 2), V=(2, 2, 4, 5))
    return SingleNode("Attention", operands | (inputs or {}), attributes)


def rotary(inputs=None, **attributes):
    operands = random_floats(X=(2, 3, 4, 6), cos_cache=(7, 3), sin_cache=(7, 3))
    operands["position_ids"] = np.array([[6, 0, 2, 2]])
    return SingleNode("RotaryEmbedding", operands | (inputs or {}), attributes)


def scatter(inputs=None, **attributes):
    operands = random_floats(past_cache=(2, 5, 3), update=(2, 2, 3))
    return SingleNode("TensorScatter", operands | (inputs or {}), attributes, ("present_cache",))


@pytest.mark.parametrize(
    "node",
    [
        attention({"attn_mask": VISIBLE[:1, :3]}),
        attention({"nonpad_kv_seqlen": np.array([1, 4]), "attn_mask": np.ones((2, 1, 3, 4), bool)}),
        attention({"V": np.arange(80.0).reshape(2, 2, 4, 5)}),
        attention(softmax_precision=11, is_causal=1),
        rotary(),
        scatter(),
        scatter({"write_indices": np.array([-1, 14])}, mode="circular"),
    ],
)
def test_matches_the_reference_implementation(node):
    outputs = ReferenceEvaluator(node.model).run(None, node.inputs)
    node.assert_gives(outputs)


@pytest.mark.parametrize("softcap", [0.0, 0.5])
def test_hidden_keys_and_rows_count_for_nothing(softcap, folder):
    node = attention({"attn_mask": VISIBLE}, softcap=softcap, is_causal=1)
    [y] = node.run()
    np.testing.assert_allclose(y[:, :, 0], node.inputs["V"][:, :, 0].repeat(2, axis=1), rtol=1e-6)
    assert not y[:, :, 1].any()

    objective = Objective(node.model, {"attn_mask": VISIBLE}, {"Y": np.ones(y.shape)}, folder)
    _, gradients = objective.evaluate({name: node.inputs[name].astype(float) for name in "QKV"})
    assert all(np.isfinite(gradient).all() and gradient.any() for gradient in gradients.values())
    assert not gradients["Q"][:, :, 1].any()
    assert not gradients["K"][:, :, 3].any()
    assert not gradients["V"][:, :, 3].any()


PACKED = random_floats(Q=(2, 3, 8), K=(2, 4, 4), V=(2, 4, 4))
REFUSALS = {
    "3 heads; expected a divisor of 4": attention(random_floats(K=(2, 3, 4, 2)), softcap=1.0),
    "'K' has shape [2, 4, 4]; expected a rank of 4": attention({"K": PACKED["K"]}),
    "'q_num_heads' is required": attention(PACKED),
    "'kv_num_heads' is 3; expected a divisor of 4": attention(
        PACKED, q_num_heads=2, kv_num_heads=3
    ),
    "does not broadcast to [2, 4, 3, 4]": attention(random_floats(attn_mask=(3, 5))),
    "input 5 is required": attention(random_floats(past_key=(2, 2, 1, 2))),
    "'past_value' has shape [2, 2, 3, 5]; expected [2, 2, 1, 5]": attention(
        random_floats(past_key=(2, 2, 1, 2), past_value=(2, 2, 3, 5))
    ),
    "5 is out of range; expected 0 to 4": attention({"nonpad_kv_seqlen": np.array([5, 1])}),
    "is 4; expected 0 to 3": attention(softcap=1.0, qk_matmul_output_mode=4),
    "index 7 is out of range": rotary({"position_ids": np.array([[7, 0, 1, 2]])}),
    "expected an even number from 0 to its size, 6": rotary(rotary_embedding_dim=3),
    "'cos_cache' has shape [7, 3]; expected [7, 2]": rotary(rotary_embedding_dim=4),
    "write index 4 is out of range; expected 0 to 3": scatter({"write_indices": np.array([0, 4])}),
    "'update' has shape [2, 6, 3]; expected [2, 5, 3]": scatter(random_floats(update=(2, 6, 3))),
    "the batch's axis": scatter(axis=0),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_nodes_and_data_are_refused(message):
    REFUSALS[message].assert_refused(message)
