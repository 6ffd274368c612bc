"""Running the programs of the build that TRAINWRIGHT_BUILD names."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TRAINWRIGHT_BUILD", ROOT / "build"))


def run_program(name, *arguments):
    """Asserts success and returns the standard output."""
    command = [BUILD / "bin" / name, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout
