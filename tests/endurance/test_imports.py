"""Nothing that is loaded into an application can end its process or print."""

import pytest
from harness import BUILD
from outside import run_tool

ENDING = {"abort", "exit", "_exit", "_Exit", "quick_exit", "raise", "kill", "pthread_exit"}
ASSERTING = {"__assert", "__assert_fail", "__assert_perror_fail"}
PRINTING = {"stdout", "stderr", "printf", "vprintf", "puts", "putchar", "dprintf", "vdprintf"}
REPORTING = {"perror", "psignal", "error", "syslog", "vsyslog", "err", "errx", "warn", "warnx"}
FORTIFIED = {f"__{name}_chk" for name in PRINTING | REPORTING}
# These change or return state that all of the process's threads share.
PROCESS_WIDE = {
    *("setenv", "putenv", "unsetenv", "setlocale", "chdir", "umask", "signal", "sigaction"),
    *("strerror", "strtok", "localtime", "gmtime", "ctime", "asctime", "rand", "srand", "lgamma"),
    *("json_set_alloc_funcs", "json_object_seed"),
}

LIBRARY = BUILD / "lib" / "libtrainwright.so"
BINARIES = [LIBRARY, *sorted(LIBRARY.parent.glob("libtrainwright-*.so"))]


def imported_symbols(binary):
    listing = run_tool("nm", "--dynamic", "--undefined-only", binary)
    symbols = {line.split()[-1].partition("@")[0] for line in listing.splitlines()}
    assert "free" in symbols
    return symbols


@pytest.mark.parametrize("binary", BINARIES, ids=lambda binary: binary.name)
def test_nothing_ends_the_process_or_prints(binary):
    forbidden = ENDING | PRINTING | REPORTING | FORTIFIED
    if "CMAKE_BUILD_TYPE:STRING=Debug" not in (BUILD / "CMakeCache.txt").read_text():
        forbidden |= ASSERTING
    assert not imported_symbols(binary) & forbidden


@pytest.mark.parametrize("binary", BINARIES, ids=lambda binary: binary.name)
def test_nothing_uses_state_of_the_whole_process(binary):
    assert not imported_symbols(binary) & PROCESS_WIDE
