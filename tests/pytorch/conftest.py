"""The tests in this folder need PyTorch, and run only if TRAINWRIGHT_TEST_TORCH is 1.

They need no marker and may import torch at the top, since they are skipped without being imported.
"""

import os

import pytest

pytest.register_assert_rewrite("compare")


class SkippedModule(pytest.File):
    def collect(self):
        pytest.skip("needs PyTorch; run scripts/test --torch", allow_module_level=True)


def pytest_pycollect_makemodule(module_path, parent):
    if os.environ.get("TRAINWRIGHT_TEST_TORCH") == "1":
        return None
    return SkippedModule.from_parent(parent, path=module_path)
