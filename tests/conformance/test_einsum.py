"""Einsum agrees with NumPy on any equation, and points at the fault in a malformed one."""

import numpy as np
import pytest
from harness import assert_refused
from sweep import Sweep

SIZES = {"a": 2, "b": 3, "c": 4, "d": 1, "A": 3, "Z": 2}
STACK = "abcdefghijk"  # with one more letter, as many axes as a tensor may have


def draw_term(sweep, ellipsis):
    """A term and its shape. Letters may repeat, and any axis may be broadcast."""
    sizes = {letter: sweep.pick(*[size] * 7, 1) for letter, size in SIZES.items()}
    letters = [sweep.pick(*SIZES) for _ in range(sweep.pick(0, 1, 2, 2, 3, 3, 4))]
    parts = [(letter, [sizes[letter]]) for letter in letters]
    if ellipsis and sweep.pick(True, True, False):
        shape = [sweep.pick(size, size, 1) for size in ellipsis[sweep.pick(0, 0, 1) :]]
        parts.insert(sweep.pick(*range(len(parts) + 1)), ("...", shape))
    return "".join(text for text, _ in parts), [size for _, shape in parts for size in shape]


def draw_equation(sweep):
    ellipsis = sweep.pick([], [], [2], [3, 2])
    count = sweep.pick(1, 2, 2, 2, 3, 4)
    terms, shapes = zip(*(draw_term(sweep, ellipsis) for _ in range(count)), strict=True)
    equation = sweep.pick(",", " , ").join(terms)
    if sweep.pick(True, True, False):
        output = [letter for letter in SIZES if letter in equation and sweep.pick(True, False)]
        output += ["..."] if "..." in equation else []
        equation += sweep.pick("->", " -> ") + "".join(sweep.random.permutation(output))
    return equation, shapes


def add_einsum(sweep, equation, operands):
    """Returns NumPy's result."""
    sweep.add("Einsum", operands, equation=equation)
    return np.asarray(np.einsum(equation, *operands))


def test_random_equations(tmp_path):
    sweep, expected = Sweep(), []
    for _ in range(150):
        equation, shapes = draw_equation(sweep)
        expected.append(add_einsum(sweep, equation, [sweep.normal(*shape) for shape in shapes]))
    sweep.assert_all(expected, tmp_path)


def test_extreme_shapes_and_other_types(tmp_path):
    sweep = Sweep()
    deep = sweep.normal(*[2] * (len(STACK) + 1))
    whole = sweep.random.integers(-3, 4, (3, 3))
    cases = [
        (f"{STACK}z,{STACK}z->{STACK}", [deep, deep]),
        (f"{STACK}y,{STACK}y->y{STACK}", [deep, deep]),
        ("abababababab->ba", [deep]),
        ("ij,jk", [sweep.normal(2, 0), sweep.normal(0, 3)]),
        ("ii,i->i", [sweep.normal(0, 0), sweep.normal(1)]),
        (",".join(["i"] * 40), [np.ones(3, np.float32)] * 40),
        *(("ij,jk,kk", [whole.astype(dtype)] * 3) for dtype in ("int8", "uint64", "float16")),
    ]
    sweep.assert_outputs([add_einsum(sweep, *case) for case in cases], tmp_path)


def test_an_ellipsis_that_the_output_lacks_is_summed(tmp_path):
    sweep = Sweep()
    x = sweep.normal(2, 3, 4)
    sweep.add("Einsum", [x], equation="...i->i")
    sweep.assert_outputs([x.sum(axis=(0, 1))], tmp_path)


@pytest.mark.parametrize(
    ("equation", "place", "message"),
    [
        ("ij,j?k", "character 5 ('?k')", "expected a letter, '...', ',' or '->'"),
        ("i..,jk", "character 2", "expected a letter, '...'"),
        ("ij,jk-ik", "character 6", "or '->'"),
        ("ij,jk->i,k", "character 9", "expected a letter, '...' or the end"),
        ("...i...,jk", "character 5", "a second ellipsis"),
        ("ij", "its end", "the terms end after 1; expected 2"),
        ("ij,jk,kl", "character 7", "found term 3; expected 2"),
        ("ij,jkl", "character 4", "input 'n0_1' has shape [3, 4]; expected a rank of 3"),
        ("i,jk", "character 1", "expected a rank of 1"),
        ("ijk...,jk", "character 1", "expected a rank of at least 3"),
        ("ij,ik", "character 4", "'i' has size 3 on axis 0 of input 'n0_1'; expected 2"),
        ("ii,jk", "character 1", "'i' has size 3 on axis 1 of input 'n0_0'; expected 2"),
        ("...,...", "character 5", "an axis of the ellipsis has size 3"),
        ("ij,jk->iz", "character 9", "the output has 'z'; expected a letter of an input"),
        ("ij,jk->iki", "character 10", "the output has 'i' again"),
        (f"{STACK}yz,jk", "character 13", "at most 12 letters"),
    ],
)
def test_faults_are_pointed_at(equation, place, message, tmp_path):
    sweep = Sweep()
    sweep.add("Einsum", [sweep.normal(2, 3), sweep.normal(3, 4)], equation=equation)
    assert_refused(
        sweep.command(tmp_path), f"Einsum 'n0': equation '{equation}', at {place}", message
    )
