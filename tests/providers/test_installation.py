"""The installed tree and its packages, used from somewhere other than where they were put."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from harness import BUILD, ROOT, read_log
from mpi_runs import PLUGIN as MPI_PLUGIN
from mpi_runs import needs_mpi, run_programs
from outside import attempt_tool, dynamic_entries, exported_symbols, run_tool

PROGRAMS = ROOT / "tests/programs"
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
TRAIN = ("train", "model.onnx", "--train-data=data.npz", "--loss=cross-entropy")


class Tree:
    def __init__(self, prefix):
        self.prefix = prefix
        self.command = prefix / "bin/trainwright"
        self.headers = prefix / "include/trainwright"
        self.documents = prefix / "share/doc/trainwright"
        (self.library,) = prefix.rglob("libtrainwright.so")
        self.library_folder = self.library.parent
        self.plugins = sorted(self.library_folder.glob("libtrainwright-*.so"))

    def files(self):
        return [path for path in self.prefix.rglob("*") if path.is_file()]

    def providers(self):
        """The path of each provider that the command can load, by name."""
        report = json.loads(run_tool(self.command, "devices", "--json"))
        return {each["name"]: each["path"] for each in report["providers"] if each["available"]}

    def pkg_config(self, *arguments):
        folder = str(self.library_folder / "pkgconfig")
        output = run_tool("pkg-config", *arguments, "trainwright", PKG_CONFIG_LIBDIR=folder)
        return shlex.split(output)

    def build(self, project, *options):
        """Builds a copy of a CMake project in the working directory, and returns its folder."""
        source = shutil.copytree(project, Path(project.name).absolute())
        package = f"-Dtrainwright_DIR={self.library_folder}/cmake/trainwright"
        run_tool("cmake", "-S", source, "-B", source / "build", package, *options)
        run_tool("cmake", "--build", source / "build")
        return source / "build"


def install_and_move(folder):
    staged = folder / "staging area"
    run_tool("cmake", "--install", BUILD, "--prefix", "/first home", DESTDIR=str(staged))
    return Tree((staged / "first home").rename(folder / "second home"))


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return install_and_move(tmp_path_factory.mktemp("installed"))


def assert_application_trains(program, **variables):
    with open("model.onnx", "rb") as model:
        output = run_tool(program, "example,cpu", "trained.onnx", stdin=model, **variables)
    first_line, _, profile = output.partition("\n")
    losses = [float(word) for word in first_line.split()]
    assert losses[-1] < losses[0] / 10
    rows = json.loads(profile)["rows"]
    segments = {row["segment"] for row in rows if row["device"].startswith("example")}
    assert segments == {"forward", "backward", "update"}

    session = onnxruntime.InferenceSession(Path("trained.onnx").read_bytes())
    (logits,) = session.run(None, {"x": np.eye(3, 4, dtype=np.float32)})
    assert logits.argmax(axis=1).tolist() == [2, 0, 1]
    Path("trained.onnx").unlink()


def assert_command_trains(tree):
    assert Path(tree.providers()["cpu"]).parent == tree.library_folder
    run_tool(tree.command, *TRAIN, "--learning-rate=0.1", "--epochs=30", "--log-csv=log.csv")
    losses = read_log("log.csv", "loss")
    assert losses[-1] < losses[0] / 2


def test_a_plugin_and_applications_build_against_the_moved_tree_and_train(classifier, folder):
    tree = install_and_move(folder)
    assert "example" not in tree.providers()

    example = tree.documents / "plugins/example"
    built = tree.build(example, "-DCMAKE_C_COMPILER=clang", "-DCMAKE_C_FLAGS=-O1")
    plugin = built / "libtrainwright-provider-example.so"
    assert "clang" in run_tool("readelf", "--string-dump=.comment", plugin)
    assert exported_symbols(plugin) == {"tw_provider_entry"}
    assert not any("trainwright" in name for name in dynamic_entries(plugin, "NEEDED"))
    report = json.loads(run_tool(tree.command, "check-provider", plugin, "--json"))
    assert report["failed"] == 0
    assert report["passed"] > 0

    # The C application finds the plugin on the search path.
    (library_folder,) = tree.pkg_config("--variable=libdir")
    flags = [*STRICT, *tree.pkg_config("--cflags", "--libs"), f"-Wl,-rpath,{library_folder}"]
    run_tool("cc", "-std=c11", PROGRAMS / "embedded_training.c", "-o", "c_application", *flags)
    assert_application_trains("./c_application", TRAINWRIGHT_PLUGIN_PATH=str(built))

    # The C++ application finds it in the plugin folder.
    (plugin_folder,) = tree.pkg_config("--variable=plugindir")
    shutil.move(plugin, plugin_folder)
    assert_application_trains(tree.build(PROGRAMS / "cxx_application") / "cxx_application")


def test_the_tutorials_commands_make_a_provider_in_an_empty_folder(tree, folder):
    page = (tree.documents / "docs/writing-a-provider.md").read_text(encoding="utf-8")
    commands = re.search(r"^```sh\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]
    check = "trainwright check-provider mine --case training/mlp/sgd"
    # Not every CMake searches lib64.
    package = {"trainwright_DIR": f"{tree.library_folder}/cmake/trainwright"}
    output = run_tool("sh", "-ec", commands + check, PREFIX=str(tree.prefix), **package)
    assert output.endswith("1 passed, 0 failed, 0 skipped\n")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_each_header_stands_alone_as_cxx(tree, folder, compiler):
    for header in (ROOT / "include/trainwright").iterdir():
        Path(f"{header.stem}.cpp").write_text(f"#include <trainwright/{header.name}>\n")
    flags = ("-std=c++11", "-fsyntax-only", *STRICT, *tree.pkg_config("--cflags"))
    run_tool(compiler, *flags, *folder.glob("*.cpp"))


def test_the_library_exports_exactly_what_its_header_declares(tree):
    header = (tree.headers / "trainwright.h").read_text(encoding="utf-8")
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    assert exported_symbols(tree.library) == set(re.findall(r"\b(tw_\w+)\((?!\*)", code))


def test_the_soname_holds_the_major_version(tree):
    (version,) = tree.pkg_config("--modversion")
    assert version in run_tool(tree.command, "--version")
    assert tree.library.resolve().name == f"libtrainwright.so.{version}"
    assert dynamic_entries(tree.library, "SONAME") == [f"libtrainwright.so.{version.split('.')[0]}"]


def test_the_library_loads_nothing_that_belongs_to_a_plugin(tree):
    loaded = [line.split()[0] for line in run_tool("ldd", tree.library).splitlines()]
    assert "libc.so.6" in loaded
    assert not [name for name in loaded if re.search("dnnl|blas|omp|sleef|cuda|mpi|nccl", name)]


def test_a_plugin_exports_its_entry_alone_and_does_not_link_the_library(tree):
    built = sorted(path.name for path in BUILD.glob("lib/libtrainwright-*.so"))
    built.remove("libtrainwright-provider-example.so")
    assert "libtrainwright-provider-cpu.so" in built
    assert [plugin.name for plugin in tree.plugins] == built
    for plugin in tree.plugins:
        kind = plugin.name.split("-")[1]
        assert exported_symbols(plugin) == {f"tw_{kind}_entry"}
        assert not any("trainwright" in name for name in dynamic_entries(plugin, "NEEDED"))


@needs_mpi
def test_the_moved_tree_trains_on_ranks_with_its_own_plugin(tree, classifier):
    report = json.loads(run_tool(tree.command, "devices", "--json"))
    plugin = next(each for each in report["collectives"] if each["name"] == "mpi")
    assert Path(plugin["path"]).parent == tree.library_folder

    run_programs([[tree.command, *TRAIN, "--batch-size=12", "--log-csv=log.csv"]] * 2)
    assert read_log("log.csv", "loss") == pytest.approx([classifier.loss()])


def test_nothing_installed_links_or_stands_in_for_a_library_of_nvidias(tree):
    names = [name for plugin in tree.plugins for name in dynamic_entries(plugin, "NEEDED")]
    names += [path.name for path in tree.files()]
    assert not [name for name in names if name.startswith(("libcu", "libnv", "libnccl"))]


def test_nothing_installed_refers_to_the_source_the_build_or_the_first_prefix(tree):
    for path in tree.files():
        if path.read_bytes().startswith(b"\x7fELF"):
            entries = dynamic_entries(path, "RPATH|RUNPATH")
            # An empty or relative entry would search the working directory.
            folders = [folder for entry in entries for folder in entry.split(":")]
            assert all(folder.startswith(("/", "$ORIGIN")) for folder in folders), path
            text = "\n".join(folders)
        else:
            text = path.read_text(encoding="utf-8")
        for place in (ROOT, BUILD, "/first home"):
            assert not re.search(rf"(?<![\w.}}]){re.escape(str(place))}\b", text), path


def test_the_licence_and_the_manual_are_installed(tree):
    for path in [ROOT / "LICENSE", ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        assert (tree.documents / path.relative_to(ROOT)).read_bytes() == path.read_bytes()


def assert_has_the_man_page_and_completion(tree):
    page = tree.prefix / "share/man/man1/trainwright.1"
    script = tree.prefix / "share/bash-completion/completions/trainwright"
    assert page.read_text(encoding="utf-8") == run_tool(tree.command, "manual")
    assert script.read_text(encoding="utf-8") == run_tool(tree.command, "completion")


def test_the_man_page_and_completion_are_installed(tree):
    assert_has_the_man_page_and_completion(tree)


@pytest.mark.parametrize(("request_text", "is_met"), [("0.1", True), ("99", False)])
def test_the_cmake_package_checks_the_version_and_names_the_plugin_folder(
    tree, folder, request_text, is_met
):
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\n"
        "project(probe LANGUAGES NONE)\n"
        f"find_package(trainwright {request_text} REQUIRED)\n"
        'message(NOTICE "${trainwright_PLUGIN_DIR}")\n'
    )
    package = f"-Dtrainwright_DIR={tree.library_folder}/cmake/trainwright"
    result = attempt_tool("cmake", "-B", "build", package)
    assert (result.returncode == 0) == is_met
    if is_met:
        assert result.stderr == f"{tree.library_folder}\n"
    else:
        assert "compatible" in result.stderr


def pack(generator, pattern):
    run_tool("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", Path.cwd())
    (package,) = Path.cwd().glob(pattern)
    return package


def test_the_archive_trains_wherever_it_is_unpacked(classifier, folder):
    archive = pack("TGZ", "trainwright-*.tar.gz")
    run_tool("tar", "--extract", "--file", archive)
    tree = Tree(folder / archive.name.removesuffix(".tar.gz"))
    assert_command_trains(tree)
    assert_has_the_man_page_and_completion(tree)


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's dpkg-dev")
def test_the_debian_package_names_its_dependencies_and_trains(classifier, folder):
    package = pack("DEB", "trainwright_*.deb")
    depends = run_tool("dpkg-deb", "--field", package, "Depends")
    for name in ("libc6", "libjansson", "libprotobuf-c", "libsleef", "libopenblas"):
        assert name in depends
    assert ("mpi" in depends) == MPI_PLUGIN.exists()
    run_tool("dpkg-deb", "--raw-extract", package, "unpacked")
    assert Path("unpacked/DEBIAN/triggers").read_text() == "activate-noawait ldconfig\n"
    version = run_tool("dpkg-deb", "--field", package, "Version").strip()
    shlibs = f"libtrainwright {version.split('.')[0]} trainwright (>= {version})\n"
    assert Path("unpacked/DEBIAN/shlibs").read_text() == shlibs
    tree = Tree(folder / "unpacked/usr")
    assert_command_trains(tree)
    assert_has_the_man_page_and_completion(tree)


def test_without_its_plugin_the_default_device_is_a_clear_error(classifier, folder):
    tree = install_and_move(folder)
    (tree.library_folder / "libtrainwright-provider-cpu.so").unlink()
    result = attempt_tool(tree.command, *TRAIN)
    assert result.returncode == 2
    assert "no plugin for the device 'cpu'" in result.stderr
    run_tool(tree.command, *TRAIN, "--device=reference")
