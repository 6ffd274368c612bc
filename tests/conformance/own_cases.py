"""Models for the ops whose gradients ONNX's node tests leave out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx
from node_cases import NodeCase

GRAPHS = {
    "global_lp_pool": """
        (float[2, 3, 4, 2] x) => (float[2, 3, 1, 1] y) {
            y = GlobalLpPool<p = 3>(x)
        }""",
    "if_reads_outer_values": """
        (float[3] x, float[3] w) => (float[3] y) {
            yes = Constant<value = bool {1}>()
            y = If(yes) <
                then_branch = product () => (float[3] taken) { taken = Mul(x, w) },
                else_branch = sum () => (float[3] left) { left = Add(x, w) }
            >
        }""",
    "loop_carries_and_stacks": """
        (float[3] x, float[3] w) => (float[3] last, float[4, 3] all) {
            trips = Constant<value = int64 {4}>()
            yes = Constant<value = bool {1}>()
            last, all = Loop(trips, yes, x) <
                body = body (int64 i, bool go, float[3] state)
                    => (bool again, float[3] next, float[3] scaled) {
                    again = Identity(go)
                    scaled = Mul(state, w)
                    next = Tanh(scaled)
                }
            >
        }""",
    "max_roi_pool": """
        (float[2, 2, 5, 6] x) => (float[2, 2, 2, 3] y) {
            regions = Constant<value = float[2, 5] {0, 0, 0, 5, 4, 1, 1, 2, 4, 3}>()
            y = MaxRoiPool<pooled_shape = [2, 3]>(x, regions)
        }""",
    "scan_carries_and_stacks": """
        (float[3] first, float[4, 3] xs) => (float[3] last, float[4, 3] all) {
            last, all = Scan(first, xs) <
                num_scan_inputs = 1,
                body = body (float[3] state, float[3] x) => (float[3] next, float[3] scaled) {
                    scaled = Mul(state, x)
                    next = Cos(scaled)
                }
            >
        }""",
    "sequence_is_split_and_indexed": """
        (float[2, 6] x) => (float[2, 2] y) {
            size = Constant<value = int64 {2}>()
            position = Constant<value = int64 {-2}>()
            parts = SplitToSequence<axis = 1>(x, size)
            y = SequenceAt(parts, position)
        }""",
    "sequence_is_edited_and_joined": """
        (float[2, 3] a, float[2, 3] b, float[2, 3] c) => (float[2, 3, 3] y) {
            position = Constant<value = int64 {1}>()
            built = SequenceConstruct(a, b, a)
            shorter = SequenceErase(built, position)
            longer = SequenceInsert(shorter, c, position)
            y = ConcatFromSequence<axis = 1, new_axis = 1>(longer)
        }""",
    "sequence_is_mapped": """
        (float[4, 3] x, float[3] w) => (float[4, 3] y) {
            rows = SplitToSequence(x)
            scaled = SequenceMap(rows, w) <
                body = body (float[1, 3] row, float[3] by) => (float[1, 3] z) { z = Mul(row, by) }
            >
            y = ConcatFromSequence<axis = 0>(scaled)
        }""",
    "trilu": """
        (float[2, 3, 4] x) => (float[2, 3, 4] y) {
            diagonal = Constant<value = int64 {1}>()
            y = Trilu<upper = 0>(x, diagonal)
        }""",
}


@dataclass
class OwnCase(NodeCase):
    @cached_property
    def model(self):
        header = '<ir_version: 8, opset_import: ["": 17]>'
        return onnx.parser.parse_model(f"{header} {self.name} {GRAPHS[self.name]}")

    def read_inputs(self):
        return random_arrays(self.model.graph.input)

    def read_outputs(self):
        """Only their types and shapes mean anything."""
        return random_arrays(self.model.graph.output)


def random_arrays(values):
    random = np.random.default_rng(0)
    return {
        value.name: random.normal(size=[dim.dim_value for dim in value.type.tensor_type.shape.dim])
        for value in values
    }


OWN_CASES = [OwnCase(name) for name in GRAPHS]
