"""trainwright-bert follows PyTorch's three losses, whichever flags shape the updates."""

import numpy as np
import pytest
from bert_runs import read_losses, run_bert, save_corpus
from small_bert import Recipe

STEPS = {"train_batch_size": 8, "num_train_steps": 36, "gradient_accumulation_steps": 3}
VARIANTS = {
    "defaults": {},
    "linear": {"warmup_mode": "Linear", "warmup_ratio": 0.25, "enable_grad_norm_clip": False},
    "constant": {"warmup_mode": "Constant", "warmup_ratio": 0.5, "alpha": 0.7, "beta": 0.9},
    "cosine": {"warmup_mode": "Cosine", "warmup_ratio": 0.3, "lambda_": 10},
    "poly": {"warmup_mode": "Poly", "warmup_ratio": 0.3, "do_bias_correction": True},
    "mode 1": {"weight_decay_mode": 1, "do_bias_correction": True, "epsilon": 1e-3, "lambda_": 10},
    "lamb": {"optimizer": "Lamb", "learning_rate": 0.02},
    "bounded lamb": {"optimizer": "Lamb", "ratio_min": 0.2, "ratio_max": 0.3, "warmup_ratio": 0.5},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_losses_follow_pytorch(folder, variant):
    settings = STEPS | {"learning_rate": 1e-3} | VARIANTS[variant]
    flags = " ".join(f"--{name.rstrip('_')}={value}" for name, value in settings.items())
    save_corpus()
    run_bert(f"{flags} --display_loss_steps 1 --convergence_test_output_file losses.csv")
    expected = Recipe(**settings).train()
    np.testing.assert_allclose(read_losses("losses.csv"), expected, rtol=0, atol=1e-3)
