"""Branches and loops train as in PyTorch, in the forms that its exporters give them."""

import pytest
import torch
from compare import assert_gradients_match, assert_losses_match, export
from torch import nn


class Conditional(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(3, 4)
        self.second = nn.Linear(3, 4)

    def forward(self, x):
        def root(x):
            return self.first(x) * x.sum().sqrt()

        def wave(x):
            return self.second(x).sin()

        return torch.cond(x.sum() > 0, root, wave, (x,))


@pytest.mark.parametrize("sign", [1, -1])
def test_condition_on_data(sign, tmp_path):
    torch.manual_seed(0)
    exported = export(Conditional(), {"x": sign * torch.rand(2, 3)}, tmp_path, "dynamo")
    assert_gradients_match(exported)


@torch.jit.script
def recur(x, weight):
    state = torch.zeros_like(x[:, 0])
    states = []
    for step in range(x.size(1)):
        state = torch.tanh(state @ weight + x[:, step])
        if step % 2 == 0:
            states.append(state)
    return torch.stack(states, dim=1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(3, 4)
        self.weight = nn.Parameter(torch.randn(4, 4) / 2)

    def forward(self, x):
        return recur(self.project(x), self.weight)


def test_scripted_loop(tmp_path):
    torch.manual_seed(0)
    exported = export(Recurrent(), {"x": torch.randn(2, 5, 3)}, tmp_path, "script")
    assert_gradients_match(exported)
    assert_losses_match(exported)
