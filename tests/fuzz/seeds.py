"""Writes the inputs that fuzzing starts from: seeds.py FOLDER TARGET... fills FOLDER/TARGET."""

import gzip
import io
import sys
import zipfile
from pathlib import Path

import numpy as np

SHAPES = [(), (0, 3), (5,), (4, 6), (2, 3, 2), (2, 3, 2, 1), (1, 2, 1, 1, 1, 1, 1, 2)]


def arrays(dtypes):
    """Small arrays, among which are all of the types and all of the shapes."""
    for i in range(max(len(dtypes), len(SHAPES))):
        shape = SHAPES[i % len(SHAPES)]
        yield np.arange(int(np.prod(shape))).reshape(shape).astype(dtypes[i % len(dtypes)])


def gzipped(content):
    return gzip.compress(content, mtime=0)


def npy_file(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npz_file(members, compression):
    """As numpy.savez writes it, but without the time of day."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.compress_type = compression
            with archive.open(entry, "w", force_zip64=True) as member:
                member.write(npy_file(array))
    return file.getvalue()


def npy_seeds():
    dtypes = ["<f4", "<f2", "<i8", "u1", "?", ">f8", "<i4", "i1", ">i2", "<u2", ">u4", "<u8"]
    yield from map(npy_file, arrays(dtypes))
    table = np.arange(12, dtype=np.float32).reshape(2, 6)
    yield npy_file(np.asfortranarray(table), (2, 0))
    yield npy_file(np.zeros(1, [("a", "i4")]), (3, 0))
    yield gzipped(npy_file(table))
    for compression in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        yield npz_file({"x": table, "y": np.arange(2)}, compression)


SEEDS = {
    "npy": npy_seeds,
}


def main(folder, *targets):
    for target in targets:
        Path(folder, target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(SEEDS[target]()):
            Path(folder, target, f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
