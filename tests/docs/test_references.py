"""What the docs point at exists: pages, headings, paths, flags, C names and variables."""

import functools
import re
from urllib.parse import unquote, urlsplit

from harness import ROOT, run, run_json
from pages import DOCS, EXAMPLES, README, Page, for_each_page

SOURCE_FOLDERS = (
    *(".ci", "bench", "cli", "cmake", "collectives", "core", "docs", "examples", "include"),
    *("ops", "plugins", "providers", "python", "requirements", "scripts", "tests"),
)
PATH = re.compile(rf"(?<![\w./$-])(?:{'|'.join(map(re.escape, SOURCE_FOLDERS))})/[\w./*-]*")
FLAG = re.compile(r"(?<![\w-])--([a-z][\w-]*)")
COMMAND = re.compile(r"(?:^|[\s/])trainwright ([a-z][a-z-]+)([^|;&]*)")
OTHER_FLAGS = {
    *("allow-run-as-root", "bind-to", "oversubscribe"),  # mpirun's
    *("cflags", "libs", "variable"),  # pkg-config's
    *("component", "config-settings"),  # CMake's and pip's
    "flag",  # stands for any
}


@functools.cache
def text_of(*patterns):
    paths = [path for pattern in patterns for path in ROOT.glob(pattern) if path.is_file()]
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


@functools.cache
def flags_of(command):
    """An option that is on or off has two flags."""
    usage = run(command, "--help").stdout
    names = {"help", *FLAG.findall(usage.replace("--[no-]", "--"))}
    return names | {f"no-{name}" for name in re.findall(r"--\[no-\]([\w-]+)", usage)}


@functools.cache
def flags_of_any_program():
    options = run("options").stdout
    programs = text_of("scripts/*", "bench/*.py", "examples/**/*.py", "examples/bert/*.c")
    found = FLAG.findall(options.replace("--[no-]", "--") + options.replace("[no-]", "no-"))
    bert_flags = re.findall(r"FIELD\((\w+)\)", text_of("examples/bert/flags.c"))
    return {"help", "version", *found, *FLAG.findall(programs), *bert_flags, *OTHER_FLAGS}


@functools.cache
def names_in_sources():
    kinds = ("*.[ch]", "*.py", "*.cmake", "*.in", "CMakeLists.txt")
    patterns = [f"{folder}/**/{kind}" for folder in SOURCE_FOLDERS for kind in kinds]
    return set(re.findall(r"\w+", text_of("CMakeLists.txt", "scripts/*", *patterns)))


def is_broken(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return False
    target = page.path.parent / unquote(parts.path) if parts.path else page.path
    if not target.exists():
        return True
    return bool(parts.fragment) and unquote(parts.fragment) not in Page(target).anchors()


@for_each_page
def test_links_lead_to_files_and_headings(page):
    assert [link for link in page.links if is_broken(page, link)] == []


def test_the_readme_has_every_page_in_a_table():
    listed = {ROOT / urlsplit(link).path for link in README.links_in_tables()}
    assert [str(page) for page in (*DOCS, *EXAMPLES) if page.path not in listed] == []


def test_the_readme_counts_the_ops():
    report = run_json("ops")
    text = README.path.read_text(encoding="utf-8")
    assert f"{len(report['supported'])} of ONNX's" in text
    assert f"opsets {report['oldest_opset']} to {report['newest_opset']}" in text


@for_each_page
def test_paths_exist(page):
    paths = PATH.findall("\n".join([*page.spans, *page.commands()]))
    assert [path for path in paths if not any(ROOT.glob(path.rstrip("/")))] == []


@for_each_page
def test_commands_take_the_flags_that_they_are_given(page):
    for line in (*page.spans, *page.commands()):
        for command, arguments in COMMAND.findall(line):
            assert set(FLAG.findall(arguments)) <= flags_of(command), line


@for_each_page
def test_flags_in_the_text_exist(page):
    flags = {flag for span in page.spans if span.startswith("--") for flag in FLAG.findall(span)}
    assert flags - flags_of_any_program() == set()


@for_each_page
def test_c_names_and_variables_exist(page):
    text = "\n".join([*page.spans, *page.commands()])
    names = re.findall(r"(?:\b|-D)(tw_[a-z0-9_]*[a-z0-9]|T(?:W|RAINWRIGHT)_\w*[A-Z0-9])\b", text)
    assert set(names) - names_in_sources() == set()
