"""Writes the inputs that fuzzing starts from: seeds.py FOLDER TARGET... fills FOLDER/TARGET."""

import gzip
import io
import json
import re
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from model_seeds import model_seeds

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from record_files import feature, sample  # noqa: E402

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


def parts(*texts):
    return b"\f".join(text if isinstance(text, bytes) else text.encode() for text in texts)


def idx_seeds():
    codes = {"u1": 0x08, "i1": 0x09, ">i2": 0x0B, ">i4": 0x0C, ">f4": 0x0D, ">f8": 0x0E}
    by_dtype = {np.dtype(dtype): code for dtype, code in codes.items()}
    for array in arrays(list(codes)):
        header = struct.pack(f">2xBB{array.ndim}I", by_dtype[array.dtype], array.ndim, *array.shape)
        content = header + array.tobytes()
        yield content
        yield gzipped(content[:5]) + gzipped(content[5:])
    yield np.arange(20, dtype="<u4").tobytes()


def safetensors_seeds():
    for array in arrays(["f4", "f2", "i8", "u1", "?", "f8", "i4", "i1", "i2", "u2", "u4", "u8"]):
        content = safetensors.numpy.save({"x": array, "y": np.arange(2)}, {"key": "value"})
        header_end = 8 + int.from_bytes(content[:8], "little")
        yield content
        yield parts(content[8:header_end], content[header_end:])


def records_seeds():
    for array in arrays(["f4", "f2", "i8", "u1", "?", "f8", "i4", "i1", "i2", "u2", "u4", "u8"]):
        for typed in (False, True):
            x, label = feature("x", array, typed), feature("label", 1, typed)
            yield sample(x, label) + sample(label, x)
            yield x


def csv_seeds():
    table = "a,b,c,label\n1,2.5,-3e2,cat\n4,5,6,dog\n"
    schema = json.dumps({"features": ["c", "a"], "label": "label", "classes": ["dog", "cat"]})
    yield parts(table)
    yield parts(table, "a,c", "label")
    yield parts(table, "2,1", "4")
    yield parts(table, "", "", schema)
    yield parts("1,2,3,0\n4,5,6,1\n", "", "4")
    yield parts(
        '\ufeffTitle\r\n\r\n"A";"B ""b""";C;Label\r\n1,5;2;3;TRUE\r\n;;;\r\n4;5;6;FALSE\r\n'
    )
    yield parts("sep=;\na;b;c;label\n1000,5;2;3;1\n")
    yield parts("\ta\tb\tc\tlabel\n0\t1\t2\tNaN\t1\n1\t2\t3\t4%\t0\n", "a,b")
    for encoding in ("utf-16", "utf-32", "cp1252"):
        yield table.replace("cat", "Bär").encode(encoding)
    yield gzipped(table.encode())


def checkpoint_seeds():
    manifest = (TESTS / "checkpoint/version1/run/step-00000007/manifest.json").read_text()
    # Settings are optional, and without them mutations hit the rest more often.
    short = json.loads(manifest)
    short["training"]["settings"] = {"optimizer": "adamw", "learning-rate": 0.1, "precision": "f16"}
    short["training"]["initial_weights"] = 1
    short["training"]["unchanged_weights"] = {"first": 1}
    schema = {"features": ["a", "b", "c", "d"], "label": "label", "classes": ["x", "y", "z"]}
    short["training"]["csv"] = json.dumps(schema)
    del short["crc32"]
    short = json.dumps(short, separators=(",", ":"))[:-1] + ',\n  "crc32": "'
    log = "step,loss,learning_rate,seconds,epoch,examples,gradient_norm\n7,1\n8,1\n9,"
    yield parts(manifest)
    yield parts(short, "step-00000009", log)
    yield parts(short, "step-00000003.partial")


def sharding_seeds():
    yield parts("", "[1]", "[0]")
    yield parts("RS[0]", "[2]", "[0, 1]")
    yield parts("S[1]RS[0]", " [2, 3] ", "[5,4,3,2,1,0]")
    yield parts("S[2]S[0]S[1]R", "[2,1,2]", "[0, 1, 1, 3]")


OPTIONS = [
    "optimizer=sgd momentum=0.9 nesterov=true weight_decay=0.1 max-grad-norm=1",
    "optimizer=lamb max-trust-ratio=10 parameter-group=match=u*,match=[bd]?*,beta1=0.5",
    "lr-schedule=poly lr-power=2 warmup-ratio=0.5 steps=3 parameter-group=match=*,learning-rate=1",
    "lr-schedule=cosine lr-cycles=1 epochs=2 batch-size=2 gradient-accumulation-steps=2 seed=1",
    "precision=f16 initial-loss-scale=8 loss-scale-window=1 normalize=0.5,1:0,2 token-type=u32",
    "freeze=up train=b* stop-gradient=rows padding-index=table=0 num-classes=9",
    "tie=head=up class-axis=-1 sequence-length=2",
    "untie=head tie=down=table",
    "loss loss-term=name=a,output=logits,loss=cross-entropy,weight=2,ignore=-1",
    "loss loss-term=output=logits,combine=mean loss-term=output=logits,loss=nll,name=b",
    "loss loss-term=output=logits,loss=nll,label=y,positions=at,class-axis=2",
    "device=reference:0,auto",
    "provider-option=mock.mode=fast provider-option=mock.size=1",
    "recompute=true memory-limit=1.5MiB disable-fusion=epilogue fusion=false threads=1",
    "world-size=2 zero-stage=1 bucket-size=64 reduce-precision=bf16 batch-size=2",
    "tensor-parallel-size=2 shard=up=RS[0] shard=down=S[0]R batch-size=2",
    "pipeline-parallel-size=2 pipeline-cut=active pipeline-micro-batches=2 batch-size=4",
    "pipeline-parallel-size=3 pipeline-cut=rows-widen/skip,narrow:rows-skip",
    "pipeline-parallel-size=2 pipeline-micro-batches=2 pipeline-axis=input_ids=0",
]


def options_seeds():
    table = (TESTS.parent / "core/options/option_table.c").read_text()
    for name in re.findall(r'\.name = "(.+?)"', table):
        yield parts(f"{name}=1")
    for line in OPTIONS:
        yield parts(*line.split())
        values = {}
        for name, _, value in (setting.partition("=") for setting in line.split()):
            values.setdefault(name, []).append(value or None)
        yield parts(json.dumps({name: v if len(v) > 1 else v[0] for name, v in values.items()}))
    group = {"match": ["up", "down"], "weight-decay": 0, "bias-correction": False}
    config = {"epochs": 1, "shuffle": False, "seed": None, "parameter-group": [group, "match=b*"]}
    yield parts("\ufeff" + json.dumps(config, indent=1))


SEEDS = {
    "model": model_seeds,
    "npy": npy_seeds,
    "idx": idx_seeds,
    "safetensors": safetensors_seeds,
    "records": records_seeds,
    "csv": csv_seeds,
    "checkpoint": checkpoint_seeds,
    "sharding": sharding_seeds,
    "options": options_seeds,
}


def main(folder, *targets):
    for target in targets:
        Path(folder, target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(SEEDS[target]()):
            Path(folder, target, f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
