"""A small GPT-2 fine-tunes from a token file with PyTorch's losses."""

import numpy as np
import pytest
import torch
import transformers
from compare import TOLERANCE, export_as_is
from harness import DEVICE_FLAGS, read_log, run

VOCABULARY, LENGTH, BATCH, STEPS = 23, 6, 2, 3
LAYERS, HEADS, HEAD_SIZE = 2, 2, 4
RATE = 3e-3
CACHE = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]


class WithPast(torch.nn.Module):
    """As a decoder is exported to generate text."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, input_ids, attention_mask, position_ids, *past):
        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.net(
            input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache,
            use_cache=True,
        ).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


class WithLabels(WithPast):
    def forward(self, input_ids, attention_mask, labels):
        outputs = self.net(input_ids, attention_mask=attention_mask, labels=labels, use_cache=False)
        return outputs.loss


@pytest.fixture
def net():
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY,
        n_positions=16,
        n_embd=HEADS * HEAD_SIZE,
        n_layer=LAYERS,
        n_head=HEADS,
        initializer_range=0.5,
        attn_implementation="eager",
    )
    net = transformers.GPT2LMHeadModel(config).eval()
    # An export merges equal parameters, as fresh norms and biases are.
    for parameter in net.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return net


def assert_fine_tunes(net, loss_of, *flags):
    """loss_of takes a batch of windows and of their next tokens. Returns the notices."""
    tokens = torch.randint(VOCABULARY, (STEPS * BATCH * LENGTH + 1,))
    tokens.numpy().astype("<u2").tofile("tokens.bin")
    result = run(
        *("train", "model.onnx", "--train-data=tokens.bin", f"--batch-size={BATCH}"),
        *("--no-shuffle", f"--learning-rate={RATE}", "--log-csv=log.csv", *flags),
        *DEVICE_FLAGS["cpu"],
    )

    optimizer = torch.optim.Adam(net.double().parameters(), lr=RATE)
    expected = []
    shape = (STEPS, BATCH, LENGTH)
    for windows, following in zip(tokens[:-1].view(shape), tokens[1:].view(shape), strict=True):
        optimizer.zero_grad()
        loss = loss_of(windows, following)
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    np.testing.assert_allclose(read_log("log.csv", "loss"), expected, rtol=TOLERANCE)
    return result.stderr


def test_a_decoder_exported_for_inference(folder, net):
    past_length, length = 5, 3
    inputs = {
        "input_ids": torch.randint(VOCABULARY, (BATCH, length)),
        "attention_mask": torch.ones(BATCH, past_length + length, dtype=torch.int64),
        "position_ids": past_length + torch.arange(length).repeat(BATCH, 1),
    }
    for name in CACHE:
        inputs[f"past_key_values.{name}"] = torch.randn(BATCH, HEADS, past_length, HEAD_SIZE)
    axes = {name: {0: "batch", x.ndim // 2: f"{name}.length"} for name, x in inputs.items()}
    outputs = ["logits", *(f"present.{name}" for name in CACHE)]
    module = WithPast(net).eval()
    export_as_is(module, inputs, "model.onnx", "script", output_names=outputs, dynamic_axes=axes)

    def loss_of(windows, following):
        return torch.nn.functional.cross_entropy(net(windows).logits.mT, following)

    notices = assert_fine_tunes(net, loss_of, "--loss=cross-entropy", f"--sequence-length={LENGTH}")
    assert "gets the next tokens" in notices
    assert "the past is empty" in notices


def test_a_decoder_with_its_own_loss_and_a_fixed_length(folder, net):
    tokens = torch.randint(VOCABULARY, (BATCH, LENGTH))
    inputs = {
        "input_ids": tokens,
        "attention_mask": torch.ones_like(tokens),
        "labels": tokens.clone(),
    }
    export_as_is(WithLabels(net).eval(), inputs, "model.onnx", "script")
    notices = assert_fine_tunes(net, lambda windows, _: net(windows, labels=windows).loss)
    assert "'labels' gets the same tokens" in notices
