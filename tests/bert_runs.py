"""Running trainwright-bert on a corpus with a pattern that a small BERT can learn."""

import subprocess
from pathlib import Path

import numpy as np
from harness import BUILD, ROOT, TIMEOUT_SECONDS
from record_files import save_records

MODEL = ROOT / "tests/bert/small_bert.onnx"
BASELINE = ROOT / "tests/bert/baseline.csv"
CSV_HEADER = "step,total_loss,mlm_loss,nsp_loss"
VOCABULARY, LENGTH, PREDICTIONS = 32, 8, 2
SAMPLES = 300  # no multiple of a batch size, so that batches wrap around
MASK_TOKEN, FIRST_WORD, WORDS_IN_TOPIC = 1, 2, 4

# ONNX Runtime's convergence test has these flags, but 800 steps.
CONVERGENCE_FLAGS = (
    "--train_batch_size 64 --mode train --num_train_steps 320 --display_loss_steps 5 "
    "--optimizer adam --learning_rate 5e-4 --warmup_ratio 0.1 --warmup_mode Linear "
    "--gradient_accumulation_steps 16 --max_predictions_per_seq=20 --use_mixed_precision "
    "--allreduce_in_fp16 --lambda 0 --use_nccl --convergence_test_output_file losses.csv "
    "--seed 42 --enable_grad_norm_clip=false"
)


def make_corpus():
    """Words count up within a topic, and a second sentence that does not follow has another."""
    random = np.random.RandomState(0)  # whose stream is the same in every release
    places = np.arange(LENGTH)
    label = random.randint(2, size=(SAMPLES, 1))
    segments = np.tile(places >= LENGTH // 2, (SAMPLES, 1))
    words = (random.randint(WORDS_IN_TOPIC, size=(SAMPLES, 1)) + places) % WORDS_IN_TOPIC
    tokens = FIRST_WORD + words + WORDS_IN_TOPIC * label * segments
    is_token = places < random.randint(LENGTH - 1, LENGTH + 1, size=(SAMPLES, 1))

    positions = 1 + random.rand(SAMPLES, LENGTH - 2).argsort(axis=1)[:, :PREDICTIONS]
    is_predicted = np.arange(PREDICTIONS) <= random.randint(PREDICTIONS, size=(SAMPLES, 1))
    hidden = np.take_along_axis(tokens, positions, axis=1)
    np.put_along_axis(tokens, positions, np.where(is_predicted, MASK_TOKEN, hidden), axis=1)
    arrays = {
        "input_ids": tokens * is_token,
        "segment_ids": segments * is_token,
        "input_mask": is_token,
        "masked_lm_positions": positions * is_predicted,
        "masked_lm_ids": hidden * is_predicted,
        "next_sentence_label": label,
    }
    return {name: array.astype(np.int64) for name, array in arrays.items()}


def save_corpus():
    """Writes the folder train in the working directory."""
    corpus = make_corpus()
    for part, rows in enumerate(np.array_split(np.arange(SAMPLES), 2)):
        arrays = {name: array[rows] for name, array in corpus.items()}
        save_records(Path(f"train/{part}.pb"), arrays, typed=part == 1)


def run_bert(flags, status=0):
    """Trains the small BERT on the folder train. Asserts the exit status and gives the process."""
    paths = ["--model_name", MODEL.with_suffix(""), "--train_data_dir", "train"]
    result = subprocess.run(
        [BUILD / "bin/trainwright-bert", *paths, "--test_data_dir", "test", *flags.split()],
        capture_output=True,
        encoding="utf-8",
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    assert result.returncode == status, result.stderr
    return result


def read_losses(path):
    header, *rows = Path(path).read_text(encoding="utf-8").splitlines()
    assert header == CSV_HEADER
    return np.array([row.split(",") for row in rows], dtype=float)
