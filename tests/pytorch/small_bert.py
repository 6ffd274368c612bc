"""A small BERT without dropout, and ONNX Runtime's way of training it, in PyTorch.

To make the model and the baseline of the convergence test anew:

    PYTHONPATH=tests python tests/pytorch/small_bert.py
"""

import math
from dataclasses import dataclass

import numpy as np
import onnx
import torch
from bert_runs import BASELINE, CSV_HEADER, LENGTH, MODEL, SAMPLES, VOCABULARY, make_corpus
from torch import nn
from torch.nn import functional

WIDTH, HEADS, LAYERS = 32, 2, 2
INPUTS = ("input_ids", "segment_ids", "input_mask")


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.projection = nn.Linear(WIDTH, 3 * WIDTH)
        self.mixer = nn.Linear(WIDTH, WIDTH)
        self.widen = nn.Linear(WIDTH, 2 * WIDTH)
        self.narrow = nn.Linear(2 * WIDTH, WIDTH)
        self.LayerNorm = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))

    def forward(self, x, mask):
        heads = self.projection(x).reshape(-1, LENGTH, 3 * HEADS, WIDTH // HEADS).transpose(1, 2)
        query, key, value = heads.split(HEADS, dim=1)
        scores = query @ key.transpose(2, 3) / math.sqrt(WIDTH // HEADS) + mask
        attended = (scores.softmax(dim=-1) @ value).transpose(1, 2).reshape(-1, LENGTH, WIDTH)
        x = self.LayerNorm[0](x + self.mixer(attended))
        return self.LayerNorm[1](x + self.narrow(functional.gelu(self.widen(x))))


class Bert(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.segments = nn.Embedding(2, WIDTH)
        self.places = nn.Parameter(torch.empty(LENGTH, WIDTH))
        self.LayerNorm = nn.LayerNorm(WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.word_bias = nn.Parameter(torch.empty(VOCABULARY))
        self.pooler = nn.Linear(WIDTH, WIDTH)
        self.relation = nn.Linear(WIDTH, 2)

    def forward(self, tokens, segments, is_token):
        x = self.LayerNorm(self.words(tokens) + self.segments(segments) + self.places)
        mask = (1 - is_token[:, None, None].to(x.dtype)) * -10000
        for layer in self.layers:
            x = layer(x, mask)
        words = functional.linear(x, self.words.weight, self.word_bias)
        return words, self.relation(self.pooler(x[:, 0]).tanh())


def export():
    torch.manual_seed(0)
    model = Bert()
    for name, weight in model.named_parameters():
        is_scale = "LayerNorm" in name and name.endswith("weight")
        nn.init.normal_(weight, mean=float(is_scale), std=0.1)
    corpus = make_corpus()
    inputs, outputs = ["input1", "input2", "input3"], ["output1", "output2"]
    torch.onnx.export(
        model,
        tuple(torch.from_numpy(corpus[name][:3]) for name in INPUTS),
        MODEL,
        input_names=inputs,
        output_names=outputs,
        dynamic_axes={name: {0: "batch"} for name in inputs + outputs},
        opset_version=12,
        dynamo=False,
        do_constant_folding=False,
        training=torch.onnx.TrainingMode.TRAINING,
    )


def load():
    """The exported model's weights, in f64."""
    tensors = onnx.load(MODEL).graph.initializer
    model = Bert().double()
    model.load_state_dict({t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in tensors})
    return model


def losses_of(model, batch):
    words, relation = model(*(batch[name] for name in INPUTS))
    chosen = words.take_along_dim(batch["masked_lm_positions"][..., None], dim=1)
    return (
        functional.cross_entropy(chosen.transpose(1, 2), batch["masked_lm_ids"], ignore_index=0),
        functional.cross_entropy(relation, batch["next_sentence_label"][:, 0]),
    )


@dataclass
class Recipe:
    """The fields are trainwright-bert's flags."""

    train_batch_size: int
    num_train_steps: int
    gradient_accumulation_steps: int
    learning_rate: float
    optimizer: str = "Adam"
    warmup_mode: str = "None"
    warmup_ratio: float = 0
    alpha: float = 0.9
    beta: float = 0.999
    lambda_: float = 0.01
    epsilon: float = 1e-6
    do_bias_correction: bool = False
    weight_decay_mode: int = 0
    ratio_min: float = 0.05
    ratio_max: float = 5
    enable_grad_norm_clip: bool = True

    def rate(self, micro_batch):
        progress = micro_batch / self.num_train_steps
        if self.warmup_mode != "None" and progress < self.warmup_ratio:
            return self.learning_rate * progress / self.warmup_ratio
        factors = {
            "Linear": (1 - progress) / (1 - self.warmup_ratio),
            "Cosine": (1 + math.cos(math.pi * progress)) / 2,
            "Poly": math.sqrt(1 - progress),
        }
        return self.learning_rate * factors.get(self.warmup_mode, 1)

    def move(self, name, weight, moments, number, rate):
        mean, square = moments
        mean.lerp_(weight.grad, 1 - self.alpha)
        square.lerp_(weight.grad**2, 1 - self.beta)
        first = 1 - self.alpha**number if self.do_bias_correction else 1
        second = 1 - self.beta**number if self.do_bias_correction else 1
        decay = 0 if "bias" in name or "LayerNorm" in name else self.lambda_
        if self.weight_decay_mode == 1:
            weight -= rate * math.sqrt(second) / first * mean / (square.sqrt() + self.epsilon)
            weight -= rate * decay * weight
            return
        direction = mean / first / ((square / second).sqrt() + self.epsilon) + decay * weight
        if self.optimizer == "Lamb":
            direction *= (weight.norm() / direction.norm()).clamp(self.ratio_min, self.ratio_max)
        weight -= rate * direction

    @torch.no_grad()
    def update(self, model, moments, number, rate):
        norm = torch.cat([weight.grad.flatten() for weight in model.parameters()]).norm()
        for name, weight in model.named_parameters():
            if self.enable_grad_norm_clip and norm > 1:
                weight.grad /= norm
            self.move(name, weight, moments[name], number, rate)
        model.zero_grad()

    def train(self):
        """A row of the CSV for each update."""
        model = load()
        corpus = {name: torch.from_numpy(array) for name, array in make_corpus().items()}
        moments = {name: w.new_zeros(2, *w.shape) for name, w in model.named_parameters()}
        rows = []
        for step in range(self.num_train_steps):
            samples = (step * self.train_batch_size + torch.arange(self.train_batch_size)) % SAMPLES
            losses = losses_of(model, {name: array[samples] for name, array in corpus.items()})
            (sum(losses) / self.gradient_accumulation_steps).backward()
            if (step + 1) % self.gradient_accumulation_steps == 0:
                rows.append([len(rows), sum(losses).item(), *(loss.item() for loss in losses)])
                self.update(model, moments, len(rows), self.rate(step + 1))
        return np.array(rows)


if __name__ == "__main__":
    export()
    convergence_test = Recipe(
        train_batch_size=64,
        num_train_steps=320,
        gradient_accumulation_steps=16,
        learning_rate=5e-4,
        warmup_mode="Linear",
        warmup_ratio=0.1,
        lambda_=0,
        enable_grad_norm_clip=False,
    )
    np.savetxt(BASELINE, convergence_test.train()[::5], "%g", ",", header=CSV_HEADER, comments="")
