"""One trainer follows PyTorch while the batch size and the sequence length change."""

import numpy as np
import pytest
import torch
import transformers
from compare import export
from harness import read_weights
from library import Trainer
from torch import nn

SHAPES = [(4, 7), (1, 1), (3, 2), (4, 7), (1, 9), (2, 1)]
RATE = 0.1


def assert_follows_pytorch(exported, batches, device):
    module, _ = exported.in_double()
    optimizer = torch.optim.SGD(module.parameters(), lr=RATE, momentum=0.9)
    settings = {"optimizer": "sgd", "learning_rate": RATE, "momentum": 0.9, "device": device}
    with Trainer(exported.path, strict_placement="true", **settings) as trainer:
        for batch in batches:
            optimizer.zero_grad()
            loss = module(*(x.double() if x.is_floating_point() else x for x in batch.values()))
            loss.backward()
            optimizer.step()
            assert trainer.step(**batch) == pytest.approx(loss.item(), rel=1e-4)
        trainer.save(exported.folder / "trained.onnx")

    trained = read_weights(exported.folder / "trained.onnx")
    for name, parameter in module.named_parameters():
        np.testing.assert_allclose(trained[name], parameter.detach(), atol=1e-5, err_msg=name)


class Broadcasts(nn.Module):
    """The gate's length is 1 in some steps and the sequence's in others."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 4)
        self.gate_scale = nn.Parameter(torch.randn(4))

    def forward(self, x, gate):
        hidden = self.linear(x) * (gate * self.gate_scale)
        return torch.cat([hidden, hidden.tanh()], dim=2).mean(dim=1).square().mean()


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_broadcasts(tmp_path, device):
    torch.manual_seed(0)
    batches = [
        {"x": torch.randn(size, length, 8), "gate": torch.randn(size, gate_length, 4)}
        for size, length in SHAPES
        for gate_length in (length, 1)
    ]
    axes = {"x": {0: "batch", 1: "length"}, "gate": {0: "batch", 1: "gate_length"}}
    exported = export(Broadcasts(), batches[0], tmp_path, "script", dynamic_axes=axes)
    assert_follows_pytorch(exported, batches, device)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=31,
            hidden_size=16,
            intermediate_size=24,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            use_cache=False,
        )
        self.net = transformers.LlamaForCausalLM(config)

    def forward(self, tokens, mask, labels):
        logits = self.net(input_ids=tokens, attention_mask=mask).logits
        return nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


@pytest.mark.parametrize("exporter", ["dynamo", "script"])
def test_decoder(tmp_path, exporter):
    torch.manual_seed(0)
    batches = [
        {
            "tokens": torch.randint(31, shape),
            "mask": torch.ones(shape, dtype=torch.int64),
            "labels": torch.randint(31, shape),
        }
        for shape in SHAPES
    ]
    axes = {name: {0: "batch", 1: "length"} for name in batches[0]}
    keyword = "dynamic_shapes" if exporter == "dynamo" else "dynamic_axes"
    exported = export(Decoder().eval(), batches[0], tmp_path, exporter, **{keyword: axes})
    assert_follows_pytorch(exported, batches, "cpu")
