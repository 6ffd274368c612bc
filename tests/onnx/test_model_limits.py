"""The limits of docs/limits.md, from just inside and from far outside, in a process that has caps
on its memory, its processor time and its stack."""

import resource

import numpy as np
import onnx
import pytest
from harness import assert_refused, large, run
from onnx import helper, numpy_helper

pytestmark = pytest.mark.usefixtures("folder")

MEBIBYTE = 1 << 20
STACK_BYTES = 512 << 10
CPU_SECONDS = 30
# For refusals that need not build anything, and for those that come when a total is reached.
LITTLE_MEMORY = 128 * MEBIBYTE
MUCH_MEMORY = 1536 * MEBIBYTE

HEADER = '<ir_version: 10, opset_import: ["": 17, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 17, "local": 1]>'
SIGNATURE = "model (float[1] x) => (float[1] y)"
RUN = ("run", "model.onnx", "--input=x=x.npy", "--device=reference", "--output-dir=.")


def capped(memory):
    def set_caps():
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))

    return {"preexec_fn": set_caps}


def parse(nodes, functions=""):
    """A model from x to y. The weight w is 2."""
    text = f"{HEADER} {SIGNATURE} <float[1] w = {{2}}> {{ {nodes} }} {functions}"
    return onnx.parser.parse_model(text)


def save(model):
    with open("model.onnx", "wb") as file:
        file.write(model if isinstance(model, bytes) else model.SerializeToString())
    np.save("x.npy", np.float32([3]))


def assert_gives(model, y, memory=LITTLE_MEMORY):
    save(model)
    run(*RUN, **capped(memory))
    assert np.load("y.npy") == y


def assert_trains(model):
    """For a model that gives x * w."""
    assert_gives(model, 6)
    run(
        *("train", "model.onnx", "--train-data=x=x.npy", "--device=reference"),
        *("--optimizer=sgd", "--learning-rate=1", "--save-model=model.onnx"),
        **capped(LITTLE_MEMORY),
    )
    run(*RUN, **capped(LITTLE_MEMORY))
    assert np.load("y.npy") == 3 * (2 - 3)


def assert_past_limit(model, *fragments, memory=LITTLE_MEMORY):
    save(model)
    return assert_refused(RUN, *fragments, **capped(memory))


def sizes(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>()"


# ---- Nesting. Python's parser has a limit of its own, so these are made as bytes. ----


def varint(number):
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def nest(levels, innermost=b""):
    """From the outside in, each level is some bytes and then a field of this number."""
    heads, size = [], len(innermost)
    for before, number in reversed(levels):
        heads.append(before + varint(number << 3 | 2) + varint(size))
        size += len(heads[-1])
    return b"".join(reversed(heads)) + innermost


def without_graph(model):
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    return model.SerializeToString(), graph


def nested_loops(depth):
    """Each runs once, and the innermost gives x * w."""
    head, main = without_graph(parse("once = Constant<value_int = 1>()"))
    values = [helper.make_empty_tensor_value_info(name) for name in ("i", "go", "state", "y")]
    body = helper.make_graph([], "", values[:3], values[1::2]).SerializeToString()
    loop = helper.make_node("Loop", ["once", "", "x"], ["y"]).SerializeToString()
    attribute = onnx.AttributeProto(name="body", type="GRAPH").SerializeToString()
    product = helper.make_node("Mul", ["state", "w"], ["y"]).SerializeToString()
    levels = [(head, 7), (main, 1), *[(loop, 5), (attribute, 6), (body, 1)] * depth]
    return nest(levels, product)


def test_the_deepest_subgraphs_train_on_a_small_stack():
    assert_trains(nested_loops(65))


@pytest.mark.parametrize("depth", [66, 30000])
def test_deeper_subgraphs_are_refused(depth):
    assert_past_limit(nested_loops(depth), "Loop 'y'", "more than 200 deep", "nest fewer")


@pytest.mark.parametrize(
    "way_in",
    [(7, 1, 5, 11), (25, 7, 5, 6), (25, 11, 6)],
    ids=["list of graphs", "function's node", "function's default"],
)
def test_nesting_is_bounded_wherever_it_starts(way_in):
    numbers = (*way_in, *(1, 5, 11) * 10000)
    assert_past_limit(nest([(b"", number) for number in numbers]), "more than 200 deep")


def test_types_of_any_depth_are_not_parsed():
    """A sequence of sequences of ..., as the type of a value_info."""
    head, main = without_graph(parse("y = Mul(x, w)"))
    assert_trains(nest([(head, 7), (main, 13), (b"", 2), *[(b"", 4), (b"", 1)] * 30000]))


def test_groups_are_refused_at_the_first():
    start_of_a_group = varint(99 << 3 | 3)
    model = parse("y = Mul(x, w)").SerializeToString()
    assert_past_limit(model + start_of_a_group * 1000000, f"byte {len(model)} ", "damaged")


# ---- Functions ----


def call_chain(depth):
    """Each function calls the next from a loop, which makes two levels."""
    functions = "".join(
        f"""{FUNCTION} F{level} (a, b) => (c) {{
            once = Constant<value_int = 1>()
            c = Loop(once, "", a) <body = body (int64 i, bool go, float s) => (bool go, float t) {{
                t = {f"local.F{level + 1}" if level < depth else "Mul"}(s, b)
            }}>
        }}"""
        for level in range(1, depth + 1)
    )
    return parse("y = local.F1(x, w)", functions)


def test_the_deepest_calls_train_on_a_small_stack():
    assert_trains(call_chain(50))


def test_deeper_calls_are_refused():
    assert_past_limit(call_chain(51), "F1 'y'", "more than 100 deep", "onnx.inliner")


def test_recursion_is_refused():
    functions = f"{FUNCTION} F (a) => (b) {{ b = local.F(a) }}"
    assert_past_limit(parse("y = local.F(x)", functions), "F 'y'", "'F' calls itself")


def call_tree(widths, leaf=""):
    """Each function calls the next this many times. The last holds leaf."""
    bodies = [f" = local.F{level + 1}(a) " * width for level, width in enumerate(widths)]
    functions = [
        f"{FUNCTION} F{i} (a) => () {{ {body} }}" for i, body in enumerate([*bodies, leaf])
    ]
    model = parse("y = Mul(x, w)  = local.F0(x)", "".join(functions))
    model.graph.node[1].name = "root"
    return model


@large
def test_calls_just_inside_the_limit():
    assert_gives(call_tree([1000, 999]), 6, MUCH_MEMORY)


@pytest.mark.parametrize("widths", [[1000, 1000], [2] * 90], ids=["just", "exponentially"])
def test_too_many_calls_are_refused(widths):
    assert_past_limit(call_tree(widths), "F0 'root'", "more than 1000000 nodes", "smaller model")


def long_name_calls(count):
    return call_tree([count], f"{'n' * (MEBIBYTE // 2)} = Neg(a)")


def test_long_names_count_for_each_call():
    assert_gives(long_name_calls(20), 6)
    assert_past_limit(long_name_calls(600), "F0 'root'", "more than 512 MiB", "smaller model")


@large
def test_long_names_just_inside_the_limit():
    assert_gives(long_name_calls(500), 6)


def test_many_operands_count_for_each_call():
    model = call_tree([100, 100], f"b = Sum({', '.join(['a'] * 10000)})")
    assert_past_limit(model, "F0 'root'", "more than 512 MiB", memory=512 * MEBIBYTE)


def test_the_list_of_unsupported_nodes_ends():
    result = assert_past_limit(call_tree([200, 200], "b = NonZero(a)"), "at least", "NonZero 'b'")
    assert len(result.stderr) < 2 * MEBIBYTE


# ---- Loops ----


def loop(trips, body="", name="y", state="x", result="s"):
    """body may make a result from the state s. Without a number of trips, it never ends."""
    steering = f"{name}_trips, ''" if trips else "'', yes"
    return f"""
        {name}_trips = Constant<value_int = {trips or 0}>()
        yes = Constant<value = bool {{1}}>()
        {name} = Loop({steering}, {state}) <
            body = body (int64 i, bool go, float s) => (bool go, float {result}) {{ {body} }}
        >""".replace("'", '"')


def test_iterations_of_one_loop():
    assert_gives(parse(loop(100000)), 3)
    assert_past_limit(parse(loop(100001)), "Loop 'y'", "at most 100000 iterations", "use fewer")
    assert_past_limit(parse(loop(None)), "Loop 'y'", "after 100000 iterations", "trip count")


def loop_of_identities(trips):
    """Each iteration counts as 100 nodes."""
    chain = " ".join(f"s{i + 1} = Identity(s{i or ''})" for i in range(99))
    return parse(loop(trips, chain, result="s99"))


def test_nodes_over_all_iterations():
    assert_gives(loop_of_identities(10000), 3)
    assert_past_limit(loop_of_identities(10001), "Loop 'y'", "1000000 nodes", "fewer iterations")


def test_nested_loops_count_together():
    innermost = loop(100000, name="u", state="s")
    inner = loop(100000, innermost, name="t", state="s", result="u")
    assert_past_limit(
        parse(loop(100000, inner, result="t")),
        *("1 node is", "Loop 'u': in Loop 't' in Loop 'y'", "1000000 nodes"),
        memory=MUCH_MEMORY,
    )


# What gives "cut" from "long", whose first axis is cut into steps. Only the result's size is used.
CUTS = {
    "Scan": """cut = Scan(long) <num_scan_inputs = 1,
        body = body (float[1, 1] row) => (float[1, 1] row) {}>""",
    "RNN": f"{sizes('ones', 1, 1, 1)}  r = Reshape(w, ones)  cut = RNN(long, r, r)",
    "SplitToSequence": "parts = SplitToSequence(long)  cut = ConcatFromSequence<axis = 0>(parts)",
}


def counting(nodes):
    """y is the number of elements of "cut"."""
    return parse(f"{nodes}  size = Size(cut)  count = Cast<to = 1>(size)  y = Max(count, x)")


def cutting(op, steps):
    return counting(f"{sizes('shape', steps, 1, 1)}  long = Expand(x, shape)  {CUTS[op]}")


@pytest.mark.parametrize("op", CUTS)
def test_steps_of_one_tensor(op):
    for steps in (100001, 1 << 50):
        assert_past_limit(cutting(op, steps), f"{op} '", "the limit is 100000", "shorter axis")


@pytest.mark.parametrize("op", ["Scan", pytest.param("RNN", marks=large), "SplitToSequence"])
def test_steps_just_inside_the_limit(op):
    assert_gives(cutting(op, 100000), 100000, MUCH_MEMORY)


def splitting(count):
    model = counting(f"{sizes('shape', count)}  long = Expand(x, shape)  cut = Split(long)")
    model.graph.node[2].output.extend([""] * (count - 1))
    return model


def test_outputs_of_split():
    assert_gives(splitting(100000), 3)
    assert_past_limit(splitting(100001), "Split 'cut'", "the limit is 100000")


# ---- The whole graph. Each iteration makes a list of 100,000 tensors anew. ----


def copying_lists(trips):
    body = "first = Constant<value_int = 0>()  t = SequenceErase(s, first)"
    return counting(f"""
        {sizes("shape", 100000)}  long = Expand(x, shape)  parts = SplitToSequence(long)
        {loop(trips, body, name="rest", state="parts", result="t")}
        cut = ConcatFromSequence<axis = 0>(rest)""")


def test_sequences_count_towards_the_graph():
    assert_past_limit(
        copying_lists(100000),
        *("1 node is", "SequenceErase 't': in Loop 'rest'", "1024 MiB", "shorter sequences"),
        memory=MUCH_MEMORY,
    )


@large
def test_a_graph_just_inside_the_limit():
    assert_gives(copying_lists(490), 100000 - 490, MUCH_MEMORY)


@large
@pytest.mark.parametrize("op", CUTS)
def test_steps_in_a_loop_count_together(op):
    body = f"{sizes('shape', 100000, 1, 1)}  long = Expand(s, shape)  {CUTS[op]}"
    model = parse(loop(100000, f"{body}  t = ReduceSum<keepdims = 0>(cut)", result="t"))
    assert_past_limit(model, "1 node is", "in Loop 'y'", "which is the limit", memory=MUCH_MEMORY)


@pytest.mark.parametrize(
    "nodes",
    [
        f'{sizes("shape", 1 << 40)}  cut = Resize(x, "", "", shape)',
        f"{sizes('shape', 1, 1, 1 << 40)}  long = Expand(x, shape)"
        "  cut = AveragePool<kernel_shape = [3], pads = [1, 1]>(long)",
    ],
    ids=["Resize", "AveragePool"],
)
def test_tables_count_before_they_are_made(nodes):
    assert_past_limit(counting(nodes), "'cut'", "1024 MiB", "smaller sizes")


@large
def test_100000_real_nodes_are_far_inside_the_limits():
    """They lie in a function, where every limit counts them, and have a third of the memory."""
    layer = """
        m{i} = MatMul(a{i}, b)  n{i} = LayerNormalization(m{i}, b)  s{i} = Softmax(n{i})
        a{j} = Add(s{i}, a{i})"""
    body = f"{sizes('one', 1, 1)}  a0 = Reshape(a, one)  b = Reshape(w, one)"
    body += "".join(layer.format(i=i, j=i + 1) for i in range(25000))
    model = counting("cut = local.F(x, w)")
    model.functions.append(
        onnx.parser.parse_function(f"{FUNCTION} F (a, w) => (a25000) {{ {body} }}")
    )
    assert_gives(model, 3, 1024 * MEBIBYTE // 3)


# ---- Rank ----


def test_rank():
    assert_gives(counting(f"{sizes('shape', *[1] * 12)}  cut = Reshape(x, shape)"), 3)
    many = f"{sizes('rank', 100000)}  shape = ConstantOfShape<value = int64[1] {{1}}>(rank)"
    for shape in (sizes("shape", *[1] * 13), many):
        model = counting(f"{shape}  cut = Reshape(x, shape)")
        assert_past_limit(model, "Reshape 'cut'", "at most 12", "merge some")


# ---- Constants ----


def deciding_a_shape(nodes):
    """y is x, by way of a shape that needs the first element of the floats "known"."""
    return parse(f"""
        {nodes}  {sizes("flat", -1)}  {sizes("zero", 0)}  {sizes("one", 1)}
        list = Reshape(known, flat)  first = Slice(list, zero, one)  sign = Sign(first)
        shape = Cast<to = 7>(sign)  y = Reshape(x, shape)""")


def ones(name, *shape):
    value = "value = float[1] {1}"
    return f"{sizes(f'{name}_shape', *shape)}  {name} = ConstantOfShape<{value}>({name}_shape)"


def joining(count):
    return deciding_a_shape(
        f"{ones('a', count)}  known = Concat<axis = 0>(a, one_more)  {ones('one_more', 1)}"
    )


@large
def test_one_computed_tensor_just_inside_the_limit():
    assert_gives(joining(20000000 - 1), 3, MUCH_MEMORY)


@pytest.mark.parametrize("count", [20000001, 1 << 50])
def test_one_computed_tensor(count):
    assert_past_limit(joining(count), "Reshape 'y'", f"[{count}]", "20000000 elements", "constant")


def product(side):
    return f"{ones('a', side, side)}  known = MatMul(a, a)"


WORK = {
    "MatMul": product(470),
    "Conv": f"{ones('a', 1, 1, 1000, 1000)}  {ones('b', 1, 1, 500, 500)}  known = Conv(a, b)",
    "AveragePool": f"""{ones("a", 1, 1, 1, 1)}  known = AveragePool<count_include_pad = 1,
        kernel_shape = [1000001, 1000001], pads = [500000, 500000, 500000, 500000]>(a)""",
}


def test_work_just_inside_the_limit():
    assert_gives(deciding_a_shape(product(460)), 3)


@pytest.mark.parametrize("op", WORK)
def test_too_much_work_for_one_node(op):
    assert_past_limit(deciding_a_shape(WORK[op]), "Reshape 'y'", "100000000 operations", "constant")


def test_too_much_work_in_all():
    products = "".join(f" p{i + 1} = MatMul(p{i}, a)" for i in range(1000))
    nodes = f"{ones('a', 200, 200)}  p0 = Identity(a) {products}  known = Identity(p1000)"
    assert_past_limit(deciding_a_shape(nodes), "Reshape 'y'", "100000000 operations")


@pytest.mark.parametrize("op", WORK)
def test_work_that_no_shape_needs_is_not_done(op):
    save(counting(f"{WORK[op]}  cut = Identity(known)"))
    run(*RUN, **capped(LITTLE_MEMORY))


def test_folding_leaves_a_long_chain_to_the_step():
    """Folding all of it would take 1.6 GB."""
    nodes = loop(100000, "t = Neg(s)", name="cut", state="a", result="t")
    assert_gives(counting(f"{ones('a', 4096)} {nodes}"), 4096, 256 * MEBIBYTE)


def sparse(count):
    model = counting("cut = Constant()")
    parts = map(numpy_helper.from_array, (np.uint8([1]), np.int64([count - 1])))
    value = helper.make_sparse_tensor(*parts, [count])
    model.graph.node[0].attribute.append(helper.make_attribute("sparse_value", value))
    return model


def test_sparse_constants():
    assert_gives(sparse(20000000), 20000000)
    for count in (20000001, 1 << 50):
        assert_past_limit(sparse(count), "Constant 'cut'", "20000000 elements", "dense")


@pytest.mark.parametrize("calls", [1, pytest.param(20000, marks=large)])
def test_a_large_constant_is_not_read_without_end(calls):
    """Each Pow asks whether all of its exponents are one number, and each call has its own."""
    powers = loop(20000 // calls, "t = Pow(s, zeros)", name="b", state="a", result="t")
    chain = " ".join(f"x{i + 1} = local.F(x{i or ''})" for i in range(calls))
    model = counting(f"{chain}  cut = Identity(x{calls})")
    function = onnx.parser.parse_function(f"{FUNCTION} F (a) => (b) {{ {powers} }}")
    zeros = numpy_helper.from_array(np.zeros(1 << 22, np.float32))
    function.node.append(helper.make_node("Constant", [], ["zeros"], value=zeros))
    model.functions.append(function)
    assert_gives(model, 1 << 22, 256 * MEBIBYTE)


# ---- Single nodes ----


def einsum(count):
    return parse(f'y = Einsum<equation = "{",".join("i" * count)}->i">(x{", w" * (count - 1)})')


def test_inputs_of_einsum():
    assert_gives(einsum(64), 3 * 2.0**63)
    assert_past_limit(einsum(65), "Einsum 'y'", "the limit is 64", "several nodes")


def test_the_windows_of_a_pool_are_not_walked():
    most = 2**31 - 1
    pool = f"t = MaxPool<kernel_shape = [{most}], pads = [{most - 1}, {most - 1}]>(a)"
    nodes = ones("a", 1, 1, 1) + loop(1000, pool, name="cut", result="t")
    assert_gives(counting(nodes), np.float32(most))


def dilated_pool(pad):
    """Each window has the one element of the input under one of its taps."""
    attributes = f"kernel_shape = [{pad + 1}], dilations = [2], strides = [2]"
    pool = f"cut = MaxPool<{attributes}, pads = [{2 * pad}, {2 * pad}]>(a)"
    return counting(f"{ones('a', 1, 1, 1)}  {pool}")


def test_dilated_windows_in_the_padding():
    assert_gives(dilated_pool(256), 257)
    assert_past_limit(dilated_pool(257), "MaxPool 'cut'", "limit is 256", "smaller pads")


def on_a_mesh(places):
    model = parse(f"{sizes('shape', 1)}  y = com.microsoft.DistributedReshape(x, shape)")
    lists = {
        "shard_specs": "S[0]",
        "device_mesh_shapes": f"[{places}]",
        "device_mesh_elements": str([0] * places),
    }
    model.graph.node[1].attribute.extend(
        helper.make_attribute(f"{side}_{name}", [text] * count)
        for side, count in (("input", 2), ("output", 1))
        for name, text in lists.items()
    )
    return model


def test_places_of_a_mesh():
    assert_gives(on_a_mesh(64), 3)
    for places in (65, 100000):
        assert_past_limit(on_a_mesh(places), "DistributedReshape 'y'", "64 for", "smaller mesh")


# ---- External data ----


def sharing_one_file(count):
    np.zeros(MEBIBYTE, np.uint8).tofile("data")
    model = parse("y = Mul(x, w)")
    for i in range(count):
        tensor = model.graph.initializer.add(name=f"t{i}", dims=[MEBIBYTE])
        tensor.data_type = tensor.UINT8
        tensor.data_location = tensor.EXTERNAL
        tensor.external_data.add(key="location", value="data")
    return model


def test_tensors_that_share_their_bytes():
    assert_gives(sharing_one_file(256 + 64), 6, MUCH_MEMORY)
    assert_past_limit(sharing_one_file(10000), "initializer 't320'", "64 times", "share one")
