"""Pretrained models at full size give PyTorch's loss and gradients, and run once they are saved.

Transformers downloads the models. pytest -s shows the errors that were measured.
"""

import copy
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from compare import EXPORTERS, SGD_RATE, export_as_is
from harness import large, read_log, read_weights, run, run_json
from torch import nn

pytestmark = large

BATCH, LENGTH = 2, 32
TOLERANCE = 1e-3


class Logits(nn.Module):
    def __init__(self, net, names):
        super().__init__()
        self.net = net
        self.names = list(names)

    def forward(self, *inputs):
        return self.net(**dict(zip(self.names, inputs, strict=True))).logits


def text_batch(net):
    mask = (torch.arange(LENGTH) < torch.tensor([[LENGTH], [LENGTH - 5]])).long()
    tokens, label = torch.randint(1000, net.config.vocab_size, (2, BATCH, LENGTH))
    return {"input_ids": tokens, "attention_mask": mask}, label.masked_fill(mask == 0, -100)


def distilgpt2():
    net = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_cache=False)
    return net, *text_batch(net)


def bert():
    net = transformers.BertForMaskedLM.from_pretrained("google-bert/bert-base-uncased")
    return net, *text_batch(net)


def resnet50():
    net = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    return net, {"pixel_values": torch.randn(BATCH, 3, 224, 224)}, torch.randint(1000, (BATCH,))


def pytorch_gradients(module, inputs, label):
    module = copy.deepcopy(module).double()
    logits = module(*(x.double() if x.is_floating_point() else x for x in inputs.values()))
    loss = nn.functional.cross_entropy(logits.flatten(0, -2), label.flatten())
    loss.backward()
    return loss.item(), dict(module.named_parameters(remove_duplicate=False))


def worst_gradient_error(before, after, parameters):
    """Relative to each tensor's norm, with a floor for those that are truly zero."""
    present = {id(parameters[name]) for name in parameters if name in before}
    assert present == {id(parameter) for parameter in parameters.values()}

    gradients = {name: p.grad.numpy() for name, p in parameters.items() if name in before}
    typical = np.median([np.sqrt(np.mean(gradient**2)) for gradient in gradients.values()])
    errors = [
        np.linalg.norm((before[name].astype(np.float64) - after[name]) / SGD_RATE - gradient)
        / (np.linalg.norm(gradient) + 0.01 * typical * np.sqrt(gradient.size))
        for name, gradient in gradients.items()
    ]
    return np.max(errors)


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("load", [distilgpt2, bert, resnet50])
def test_pretrained(folder, load, exporter):
    torch.manual_seed(0)
    net, inputs, label = load()
    module = Logits(net, inputs).eval()
    export_as_is(module, inputs, "model.onnx", exporter, output_names=["logits"])
    arrays = {name: x.numpy() for name, x in inputs.items()}
    np.savez("inputs.npz", **arrays)
    np.savez("data.npz", **arrays, label=label.numpy())
    train = ("train", "model.onnx", "--train-data=data.npz", "--loss=cross-entropy", "--no-shuffle")
    train += ("--device=cpu", "--strict-placement", "--save-model=out.onnx")

    run(*train, "--optimizer=sgd", f"--learning-rate={SGD_RATE}", "--log-csv=log.csv")
    loss, parameters = pytorch_gradients(module, inputs, label)
    loss_error = abs(read_log("log.csv", "loss")[0] / loss - 1)
    gradient_error = worst_gradient_error(
        read_weights("model.onnx"), read_weights("out.onnx"), parameters
    )

    run(*train, "--learning-rate=1e-5", "--steps=3")
    run("run", "out.onnx", "--input=inputs.npz", "--output-dir=ours")
    (theirs,) = onnxruntime.InferenceSession("out.onnx").run(None, arrays)
    output_error = np.abs(np.load("ours/logits.npy") - theirs).max() / np.abs(theirs).max()
    trained = run_json("eval", "out.onnx", "--test-data=data.npz", "--loss=cross-entropy")["loss"]
    logits = torch.from_numpy(theirs).flatten(0, -2)
    their_loss = nn.functional.cross_entropy(logits, label.flatten()).item()

    print(f"errors: loss {loss_error:.0e}, gradient {gradient_error:.0e}, out {output_error:.0e}")
    assert np.max([loss_error, gradient_error, output_error]) < TOLERANCE
    assert trained == pytest.approx(their_loss, rel=TOLERANCE)
    assert trained < loss
    shutil.rmtree(folder)
