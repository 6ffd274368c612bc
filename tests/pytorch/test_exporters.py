"""One model trains as in PyTorch, whichever exporter and opset it came through."""

import pytest
import torch
from compare import assert_gradients_match, assert_losses_match, export
from torch import nn

VERSIONS = [
    *(("script", opset) for opset in (9, 13, 17, 20)),
    *(("dynamo", opset) for opset in (18, 20, 23)),
]


class Mixed(nn.Module):
    """Uses ops whose attributes became inputs, and others that were spelled out in old opsets."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv1d(3, 8, 3, padding=1)
        self.norm = nn.LayerNorm(8)
        self.head = nn.Linear(4, 2)
        nn.init.normal_(self.norm.bias)

    def forward(self, x):
        x = self.norm(self.convolution(x).transpose(1, 2))
        values, gates = nn.functional.gelu(x[:, 1:]).clamp(max=1.5).split(4, dim=2)
        mixed = values * gates.softmax(dim=2)
        return self.head(mixed.sum(dim=1).unsqueeze(1) + mixed.mean(dim=1, keepdim=True))


@pytest.mark.parametrize(("exporter", "opset"), VERSIONS)
def test_training_matches(exporter, opset, tmp_path):
    torch.manual_seed(0)
    exported = export(Mixed(), {"x": torch.randn(4, 3, 6)}, tmp_path, exporter, opset_version=opset)
    assert_gradients_match(exported)
    assert_losses_match(exported)
