"""CSV files as people save them: each is read correctly, or refused with the place and the fix."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import assert_refused, read_weights, run, run_json
from onnx.helper import make_node
from small_models import TRAIN as TRAIN_ON_ARRAYS
from small_models import save_model

HEADER = "a,b,c,d,label\n"
ROWS = "1.5,-2,0.25,4,2\n0.5,3,1.125,-1,0\n2,0,-0.75,1e-1,1\n"
PLAIN = HEADER + ROWS
FEATURES = np.array([[1.5, -2, 0.25, 4], [0.5, 3, 1.125, -1], [2, 0, -0.75, 0.1]], np.float32)
LABELS = np.array([2, 0, 1])
NAMED = "a,b,c,d,kind\n1.5,-2,0.25,4,émeu\n0.5,3,1.125,-1,Zebra\n2,0,-0.75,1e-1,ant\n"

TRAIN = ("train", "model.onnx", "--train-data=data.csv", "--loss=cross-entropy")
EVAL = ("eval", "model.onnx", "--test-data=data.csv", "--loss=cross-entropy")


@pytest.fixture
def model(classifier):
    """The classifier, with the examples of PLAIN."""
    classifier.x, classifier.label = FEATURES, LABELS
    return classifier


def write(content, path="data.csv"):
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def each_line(pattern, text=PLAIN):
    return "".join(pattern.format(line) + "\n" for line in text.splitlines())


READABLE = {
    "plain": [PLAIN],
    "no last newline": [PLAIN.rstrip()],
    "byte-order mark": ["\ufeff" + PLAIN, "--feature-columns=a,b,c,d"],
    **{
        encoding: [("\ufeff" + NAMED).replace("\n", "\r\n").encode(encoding), "--label-column=kind"]
        for encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
    },
    "crlf": [PLAIN.replace("\n", "\r\n")],
    "cr": [PLAIN.replace("\n", "\r")],
    "quotes": [each_line('"{}"').replace(",", '","')],
    "spaces": [PLAIN.replace(",", " , ")],
    "no-break spaces": [PLAIN.replace(",", "\xa0,\xa0")],
    "minus signs": [PLAIN.replace(",-", ",\N{MINUS SIGN}")],
    "blank rows": ["\n" + PLAIN.replace("\n", "\n\n,,,,\n \n")],
    "trailing delimiters": [each_line("{},,")],
    "semicolons": [PLAIN.replace(",", ";")],
    "decimal commas": [PLAIN.replace(",", ";").replace(".", ",")],
    "commas as regular as the semicolons": [
        "a, m;b, m;c, m;d, m;label\n"
        "1,5;-2,0;0,25;4,0;2\n0,5;3,0;1,125;-1,0;0;\n2,0;0,0;-0,75;0,1;1\n"
    ],
    "tabs": [PLAIN.replace(",", "\t")],
    "named delimiter": ["sep=;\r\n" + PLAIN.replace(",", ";")],
    "title": ["Results; final\nExported,2024\n\n" + PLAIN],
    "padded title": ["Results,,,,\n" + PLAIN],
    "titles as wide as the table": ["Birds,of,the,north,coast\nRun,7,by,Ada,2024\n" + PLAIN],
    "a title that holds a column's name": [
        "a,a,a,a,a\n" + PLAIN,
        "--feature-columns=a,b,c,d",
    ],
    "all at once": [
        "\ufeff"
        + "Mesures, été;;;;\r\n;;;;\r\n"
        + each_line('"{}"\r', NAMED).replace(",", '";"').replace(".", ",").replace("kind", "KIND"),
        "--label-column=kind",
    ],
    **{
        f"text that holds {other!r}": [
            "tags," + HEADER + each_line("x" + other + "y,{}", ROWS),
            "--feature-columns=a,b,c,d",
        ]
        for other in ";|\t"
    },
    "letter case": [PLAIN.upper(), "--feature-columns=a, b, c, d"],
    "no header": [ROWS, "--label-column=5"],
    "numbered header": ["0,1,2,3,label\n" + ROWS],
    "years for names": ["2019,2020,2021,2022,Kind\n" + ROWS, "--label-column=kind"],
    "years for features": [
        "2019,2020,2021,2022,kind\n" + ROWS,
        "--feature-columns=2019,2020,2021,2022",
        "--label-column=5",
    ],
    "empty unused cells": [
        each_line("{},x,").replace(",x,", ",,y", 1),
        "--feature-columns=1,2,3,4",
    ],
    "index column": ["," + HEADER + each_line("7,{}", ROWS)],
    "unused text": [each_line('"x, ""y""\nz",{}'), "--feature-columns=a,b,c,d"],
    "whole floats": [HEADER + each_line("{}.0", ROWS)],
    "text labels": [NAMED, "--label-column=kind"],
    "latin-1": [NAMED.replace("kind", "espèce").encode("latin-1"), "--label-column=espèce"],
    "windows-1252": [NAMED.replace("kind", "cœur €").encode("cp1252"), "--label-column=cœur €"],
    "text labels without header": [NAMED.partition("\n")[2], "--label-column=5"],
}


@pytest.mark.parametrize("variant", READABLE)
def test_readable(model, variant):
    content, *options = READABLE[variant]
    write(content)
    metrics = run_json(*EVAL, *options)
    assert metrics["examples"] == len(LABELS)
    assert metrics["loss"] == pytest.approx(model.loss(), 1e-6)


REFUSED = {
    "empty cell": [PLAIN + "1,,3,4,0\n", "line 5, column 'b'", "missing"],
    "lines that end in crlf": [(PLAIN + "\n1,NA,3,4,0\n").replace("\n", "\r\n"), "line 6", "'NA'"],
    "unit": [PLAIN + "1,2,3 kg,4,0\n", "line 5, column 'c'", "'3 kg'"],
    "hexadecimal": [PLAIN + "0x10,2,3,4,0\n", "'0x10'"],
    "too large": [PLAIN + "1e39,2,3,4,0\n", "line 5", "1e39"],
    "short row": [PLAIN + "1,2,3,4\n", "line 5", "4 cells", "line 1 has 5"],
    "long row": [PLAIN + "1,5,2,3,4,0\n", "line 5", "6 cells"],
    "row names without a heading": [HEADER + each_line('"7",{}', ROWS), "line 1", "names 5 col"],
    "bare decimal commas": [HEADER + "1,5,2,3,4,0\n" * 2, "names 5 columns where line 2 has 6"],
    "open quote": [PLAIN + '1,"2,3,4,0\n' + ROWS, "line 5", "quote"],
    "two marks": [PLAIN + '"1,234",2,3,4,0\n', "line 5", "'1,234'", "line 2 has '1.5'"],
    "commas for thousands": [HEADER + '"1,234",2,3,4,0\n', "line 2", "'1,234'", "thousands"],
    "points for thousands": ["a;b;c;d;label\n1.234;2;3;4;0\n", "'1.234'", "thousands"],
    "fractional class": [PLAIN + "1,2,3,4,0.5\n", "line 5", "whole number"],
    "text among numbers": [PLAIN + "1,2,3,4,cat\n", "line 5", "'cat'"],
    "numbers among text": [HEADER + "1,2,3,4,cat\n" + ROWS, "line 3", "'cat'"],
    "too many classes": [HEADER + each_line("1,2,3,4,{}", "a\nb\nc\nc."), "4 classes, expected 3"],
    "missing class": [HEADER + "1,2,3,4,cat\n1,2,3,4,N/A\n", "line 3", "missing"],
    "no label": [PLAIN.replace("label", "labl"), "nearest is 'labl'", "--label-column"],
    "no header": [ROWS, "no header", "--label-column", "1 to 5"],
    "numbers for names": ["0,1,2,3,4\n" + ROWS, "line 1", "header or an example"],
    "equal names": [PLAIN.replace("b,c", "b,b"), "columns 2 and 3", "'b'"],
    "too many columns": ["id," + HEADER + each_line("7,{}", ROWS), "(id, a", "expected 4"],
    "only a header": [HEADER, "no rows"],
    "only blanks": ["\n\n", "no table"],
    "utf-16 without a mark": [PLAIN.encode("utf-16-le"), "UTF-16", "UTF-8"],
    "utf-16 cut short": [PLAIN.encode("utf-16")[:-1], "line 4", "UTF-16LE", "cut short"],
}


@pytest.mark.parametrize("variant", REFUSED)
def test_refused(model, variant):
    content, *fragments = REFUSED[variant]
    write(content)
    assert_refused(TRAIN, "data.csv", *fragments)


@pytest.mark.parametrize(
    ("first_row", "cause"),
    [
        ("inf,5,6,7,0", "'inf' among numbers"),
        ("1 kg,5,#DIV/0!,7,0", "'1 kg' among numbers"),
        ("NA,,NA,?,NA", "missing"),
        ("NA,,,,1", "missing"),
    ],
)
def test_a_faulty_first_row_is_not_dropped_as_a_header(model, first_row, cause):
    write(f"{first_row}\n{ROWS}")
    assert_refused([*EVAL, "--label-column=5"], "line 1", cause)


@pytest.mark.parametrize("path", ["DATA.CSV", "data.Tsv"])
def test_the_extension_may_be_in_any_case(model, path):
    write(PLAIN, path)
    metrics = run_json("eval", "model.onnx", f"--test-data={path}", "--loss=cross-entropy")
    assert metrics["loss"] == pytest.approx(model.loss(), 1e-6)


def test_the_order_of_columns_is_told_unless_it_is_known(model):
    write(PLAIN)
    notice = "in the file's order (a, b, c, d)"
    assert notice in run(*EVAL).stderr
    assert notice not in run(*EVAL, "--feature-columns=a,b,c,d").stderr
    run(*TRAIN, "--save-model=model.onnx")
    assert notice not in run(*EVAL).stderr


def test_files_without_a_header_follow_training_data_without_one(model):
    write(ROWS)
    columns = ("--label-column=5", "--feature-columns=4,3,2,1")
    run(*TRAIN, *columns, "--learning-rate=0", "--save-model=model.onnx")
    model.x = FEATURES[:, ::-1]
    assert run_json(*EVAL)["loss"] == pytest.approx(model.loss(), 1e-6)


LATER_FILES = {
    "letter case": NAMED.replace("Zebra", "ZEBRA").replace("ant", "Ant").replace("kind", "Kind"),
    "no-break space": NAMED.replace("ant", "ant\xa0"),
    "windows-1252": NAMED.replace(",", ";").replace(".", ",").encode("cp1252"),
    "utf-16": NAMED.replace(",", "\t").encode("utf-16"),
}


@pytest.mark.parametrize("variant", LATER_FILES)
def test_test_data_may_be_saved_in_another_way(model, variant):
    write(NAMED)
    run(*TRAIN, "--label-column=kind", "--learning-rate=0", "--save-model=model.onnx")
    write(LATER_FILES[variant])
    assert run_json(*EVAL)["loss"] == pytest.approx(model.loss(), 1e-6)


def test_accents_that_only_look_alike_are_named(model):
    separate = "e\N{COMBINING ACUTE ACCENT}meu"
    write(NAMED)
    write(NAMED.replace("émeu", separate), "test.csv")
    assert_refused([*TRAIN, "--label-column=kind", "--test-data=test.csv"], "test.csv", "NFD")
    write(NAMED.replace("ant", separate))
    assert "NFD" in run(*TRAIN, "--label-column=kind").stderr


def test_training_equals_that_on_arrays(model):
    write(PLAIN)
    np.savez("data.npz", x=FEATURES, label=LABELS)
    run(*TRAIN, "--epochs=3", "--save-model=csv.onnx")
    run(*TRAIN_ON_ARRAYS, "--epochs=3", "--save-model=arrays.onnx")
    np.testing.assert_equal(read_weights("csv.onnx"), read_weights("arrays.onnx"))


def test_features_come_in_the_order_given(model):
    write(PLAIN)
    model.x = FEATURES[:, ::-1]
    assert run_json(*EVAL, "--feature-columns=d,c,b,1")["loss"] == pytest.approx(model.loss())
    assert_refused([*EVAL, "--feature-columns=a,b,c,dd"], "'dd'", "nearest is 'd'")
    assert_refused([*EVAL, "--feature-columns=a,b,c,label"], "'label' is the label")


@pytest.mark.parametrize("content", [PLAIN, "1.5,-2,0.25,4\n0.5,3,1.125,-1\n2,0,-0.75,.1\n"])
def test_run_needs_no_label(model, content):
    write(content)
    run("run", "model.onnx", "--input=data.csv", "--output-dir=.")
    np.testing.assert_allclose(np.load("y.npy"), model.logits(), atol=1e-6)


def test_a_header_of_numbers_alone_is_not_run_as_an_example(model):
    write("400,402.5,405,407.5,label\n" + ROWS)
    run(*TRAIN, "--learning-rate=0", "--save-model=model.onnx")
    write("407.5,405,402.5,400\n" + "".join(f"{d},{c},{b},{a}\n" for a, b, c, d in FEATURES))
    run("run", "model.onnx", "--input=data.csv", "--output-dir=.")
    np.testing.assert_allclose(np.load("y.npy"), model.logits(), atol=1e-6)


def test_a_blank_line_in_a_single_column_gets_a_warning(folder):
    save_model("model.onnx", [make_node("Neg", ["x"], ["y"])], {"x": ["n", 1]}, {"y": ["n", 1]})
    arguments = ("run", "model.onnx", "--input=data.csv", "--output-dir=.")
    write('x\n1\n""\n3\n')
    assert "line 3 is blank" in run(*arguments).stderr
    write("x\n\n1\n3\n\n")
    assert run(*arguments).stderr == ""


def test_later_files_follow_the_training_data(model):
    write(NAMED)
    write("kind,d,c,b,a,note\némeu,4,0.25,-2,1.5,x\n", "test.csv")
    options = ("--label-column=kind", "--test-data=test.csv", "--learning-rate=0")
    result = run(*TRAIN, *options, "--save-model=model.onnx")
    expected = model.loss(rows=slice(1))
    assert "0 'Zebra', 1 'ant', 2 'émeu'" in result.stderr
    assert float(result.stdout.split("test loss ")[1].split(",")[0]) == pytest.approx(
        expected, 1e-4
    )

    Path("test.csv").replace("data.csv")
    assert run_json(*EVAL)["loss"] == pytest.approx(expected, 1e-5)
    run(*TRAIN, "--save-model=model.onnx")
    (entry,) = onnx.load("model.onnx").metadata_props
    assert json.loads(entry.value) == {
        "features": ["a", "b", "c", "d"],
        "label": "kind",
        "classes": ["Zebra", "ant", "émeu"],
    }

    write(NAMED.replace("ant", "ants"))
    assert_refused(EVAL, "line 4", "'ants'", "nearest is 'ant'")
    assert "1 'ants'" in run(*TRAIN, "--label-column=kind", "--num-classes=3").stderr


def test_test_data_cannot_number_some_of_the_classes(model):
    write(NAMED.replace("ant", "Zebra"))
    assert_refused([*EVAL, "--label-column=kind"], "found 2 classes, expected 3")


def test_classes_that_differ_in_case_get_a_warning(model):
    write(NAMED.replace("ant", "zebra"))
    assert "'Zebra' and 'zebra'" in run(*TRAIN, "--label-column=kind").stderr


def test_a_model_with_its_own_loss_and_a_further_input(folder):
    nodes = [make_node("Sum", ["x", "offset", "label"], ["sum"])]
    nodes.append(make_node("ReduceMean", ["sum"], ["loss"], keepdims=0))
    save_model("model.onnx", nodes, dict.fromkeys(["x", "offset", "label"], ("n", 1)), {"loss": []})
    write("a,label\n1,0.5\n2,0.25\n")
    arguments = ["eval", "model.onnx", "--test-data=data.csv"]
    assert_refused(arguments, "'x' and 'offset'")
    np.save("offset.npy", np.float32([10, 20]))
    assert run_json(*arguments, "--test-data=offset=offset.npy")["loss"] == 16.875


@pytest.mark.parametrize("option", ["log-csv", "save-model", "save-weights"])
def test_no_output_overwrites_the_file(model, option):
    write(PLAIN)
    assert_refused([*TRAIN, f"--{option}=./data.csv"], option, "holds data")
    assert Path("data.csv").read_text() == PLAIN


def test_a_second_file_is_refused(model):
    write(PLAIN)
    write(PLAIN, "more.csv")
    assert_refused([*TRAIN, "--train-data=more.csv"], "data.csv", "more.csv", "join")
