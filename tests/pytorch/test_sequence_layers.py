"""Recurrent layers and attention, exported as ONNX's own ops, give PyTorch's gradients."""

import onnx
import pytest
import torch
from compare import EXPORTERS, assert_gradients_match, assert_losses_match, export
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def assert_trains_through(op, exported):
    assert op in {node.op_type for node in onnx.load(exported.path).graph.node}
    assert_gradients_match(exported)
    assert_losses_match(exported)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_gru(exporter, tmp_path):
    exported = export(nn.GRU(4, 3), {"x": torch.randn(5, 2, 4)}, tmp_path, exporter)
    assert_trains_through("GRU", exported)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_bidirectional_lstm_of_two_layers(exporter, tmp_path):
    lstm = nn.LSTM(4, 3, num_layers=2, bidirectional=True, batch_first=True)
    assert_trains_through("LSTM", export(lstm, {"x": torch.randn(2, 5, 4)}, tmp_path, exporter))


class Packed(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer(4, 3, bidirectional=True, batch_first=True)

    def forward(self, x, lengths):
        outputs, states = self.layer(pack_padded_sequence(x, lengths, batch_first=True))
        return pad_packed_sequence(outputs, batch_first=True)[0], states


@pytest.mark.parametrize("layer", [nn.RNN, nn.LSTM])
def test_packed_sequences(layer, tmp_path):
    inputs = {"x": torch.randn(3, 5, 4), "lengths": torch.tensor([5, 3, 1])}
    assert_trains_through(layer.__name__, export(Packed(layer), inputs, tmp_path, "script"))


class GroupedAttention(nn.Module):
    """Four heads of queries over two of keys and values."""

    def __init__(self, masking):
        super().__init__()
        self.masking = masking
        self.projection = nn.Linear(6, 8 * 3)
        if masking == "learned":
            self.bias = nn.Parameter(torch.randn(1, 4, 5, 5))

    def forward(self, x, is_token):
        heads = self.projection(x).unflatten(2, (8, 3)).transpose(1, 2)
        q, k, v = heads[:, :4], heads[:, 4:6], heads[:, 6:]
        if self.masking == "causal":
            options = {"is_causal": True}
        elif self.masking == "learned":
            options = {"attn_mask": self.bias, "scale": 0.4}
        else:
            options = {"attn_mask": is_token[:, None, None, :].expand(-1, 1, 5, 5)}
        return nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)


@pytest.mark.parametrize("masking", ["causal", "learned", "padding"])
def test_scaled_dot_product_attention(masking, tmp_path):
    inputs = {
        "x": torch.randn(3, 5, 6),
        "is_token": torch.arange(5) < torch.tensor([[5], [2], [0]]),
    }
    exported = export(GroupedAttention(masking), inputs, tmp_path, opset_version=23)
    assert_trains_through("Attention", exported)
