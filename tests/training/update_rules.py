"""Optimizers and schedules in numpy's f64, and comparing the command's training with them.

A rule is a generator: it is sent a gradient and a rate, and yields the weights that follow."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from harness import DEVICE_FLAGS, read_weights, run
from small_models import Classifier

RATE = 0.05
STEPS = 20
BATCHES = [slice(0, 10), slice(10, 20), slice(20, 24)]


def sgd(weight, momentum=0.0, nesterov=False, weight_decay=0.0):
    velocity = 0
    while True:
        gradient, rate = yield weight
        gradient = gradient + weight_decay * weight
        velocity = momentum * velocity + gradient
        weight = weight - rate * (gradient + momentum * velocity if nesterov else velocity)


@dataclass
class Moments:
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    bias_correction: bool = True
    mean: float = 0
    square: float = 0
    count: int = 0

    def add(self, gradient):
        self.count += 1
        self.mean = self.beta1 * self.mean + (1 - self.beta1) * gradient
        self.square = self.beta2 * self.square + (1 - self.beta2) * gradient**2

    def corrections(self):
        betas = self.beta1, self.beta2
        return [1 - beta**self.count if self.bias_correction else 1 for beta in betas]

    def direction(self):
        first, second = self.corrections()
        return self.mean / first / (np.sqrt(self.square / second) + self.epsilon)

    def direction_with_early_epsilon(self):
        first, second = self.corrections()
        return math.sqrt(second) / first * self.mean / (np.sqrt(self.square) + self.epsilon)


def adam(weight, weight_decay=0.0, **settings):
    moments = Moments(**settings)
    while True:
        gradient, rate = yield weight
        moments.add(gradient + weight_decay * weight)
        weight = weight - rate * moments.direction()


def adamw(weight, weight_decay=0.0, decay_mode="before-update", **settings):
    moments = Moments(**settings)
    while True:
        gradient, rate = yield weight
        moments.add(gradient)
        if decay_mode == "before-update":
            weight = weight - rate * (moments.direction() + weight_decay * weight)
        else:
            updated = weight - rate * moments.direction_with_early_epsilon()
            weight = updated - rate * weight_decay * updated


def lamb(weight, weight_decay=0.0, min_trust_ratio=0.0, max_trust_ratio=math.inf, **settings):
    moments = Moments(**{"epsilon": 1e-6, "bias_correction": False} | settings)
    while True:
        gradient, rate = yield weight
        moments.add(gradient)
        direction = moments.direction() + weight_decay * weight
        norms = np.linalg.norm(weight), np.linalg.norm(direction)
        ratio = np.clip(norms[0] / norms[1], min_trust_ratio, max_trust_ratio) if all(norms) else 1
        weight = weight - rate * ratio * direction


def scheduled_rates(
    total=STEPS, lr_schedule="constant", warmup_ratio=0.0, lr_cycles=0.5, lr_end=1e-7, lr_power=1.0
):
    warmup = warmup_ratio * total

    def rate(step):
        if step < warmup:
            return RATE * step / max(1, warmup)
        progress = (step - warmup) / max(1, total - warmup)
        return {
            "constant": RATE,
            "linear": RATE * max(0, (total - step) / max(1, total - warmup)),
            "cosine": RATE * max(0, (1 + math.cos(2 * math.pi * lr_cycles * progress)) / 2),
            "poly": (RATE - lr_end) * (1 - (step - warmup) / (total - warmup)) ** lr_power + lr_end,
        }[lr_schedule]

    return np.array([rate(step) for step in range(total)])


def flags_for(settings):
    return [f"--{name}={str(value).lower()}" for name, value in settings.items()]


@dataclass
class Comparison:
    """Trains a Classifier with the command and with numpy."""

    model: Classifier
    device: str
    tolerance: float

    def train(self, *flags, loss="loss=cross-entropy", steps=STEPS):
        """Returns the trained weights, and leaves log.csv."""
        flags += ("--loss-term", loss, "--batch-size", 10, "--no-shuffle", "--steps", steps)
        flags += ("--save-model", "out.onnx", "--log-csv", "log.csv", *DEVICE_FLAGS[self.device])
        run("train", "model.onnx", "--train-data", "data.npz", "--learning-rate", RATE, *flags)
        return read_weights("out.onnx")

    def expected(self, rule, settings=None, rates=None, own=None, alter=dict):
        """own maps a parameter's name to its own settings, and alter changes the gradients."""
        rates = scheduled_rates() if rates is None else rates
        states, shares = {}, {}
        for name, weight in self.model.weights.items():
            merged = (settings or {}) | (own or {}).get(name, {})
            shares[name] = merged.pop("learning_rate", RATE) / RATE
            states[name] = rule(weight.astype(np.float64), **merged)

        weights = {name: next(state) for name, state in states.items()}
        for rate, rows in zip(rates, itertools.cycle(BATCHES)):
            gradients = alter(self.model.gradients(weights, rows))
            for name, state in states.items():
                weights[name] = state.send((gradients[name], rate * shares[name]))
        return weights

    def assert_equal(self, found, expected):
        for name, weight in expected.items():
            assert np.isfinite(weight).all()
            np.testing.assert_allclose(found[name], weight, rtol=0, atol=self.tolerance)

    def assert_different(self, found, other):
        assert max(np.abs(found[name] - other[name]).max() for name in other) > 10 * self.tolerance
