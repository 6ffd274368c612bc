"""What each workload is and what its step must cost. Needs no PyTorch."""

import json
from dataclasses import asdict, dataclass, replace

PRECISIONS = ("f32", "bf16")
LEARNING_RATES = {"sgd": 0.01, "adamw": 1e-4}
WEIGHT_DECAYS = {"sgd": 0.0, "adamw": 0.01}

# What an update reads and writes for each parameter: the weight, its gradient and the moments.
OPTIMIZER_BYTES = {"sgd": 12, "adamw": 28}


@dataclass(frozen=True)
class Workload:
    name: str
    optimizer: str
    gflop: float  # in the products of one step
    batch_size: int
    classes: int  # or words
    length: int = 0  # of a sequence, or of an image's side
    width: int = 0
    layers: int = 0  # of a Transformer, or blocks in each of a ResNet's stages
    heads: int = 0
    inputs: tuple[str, ...] = ("input",)
    has_own_loss: bool = False  # otherwise cross-entropy is attached, with the array `label`
    is_sequence: bool = False
    is_image: bool = False
    has_batch_norm: bool = False  # which the default exporter cannot keep in training mode
    buffers: tuple[str, ...] = ()  # which a TorchScript export does not tell from parameters
    data_batches: int = 16
    variant: str = "full"

    @property
    def folder_name(self) -> str:
        return f"{self.name}-{self.variant}"


MLP = Workload(
    "mlp",
    optimizer="sgd",
    gflop=0.032,
    batch_size=20,
    classes=10,
    width=500,
    data_batches=500,
)
WORDLM = Workload(
    "wordlm",
    optimizer="adamw",
    gflop=26.3,
    batch_size=20,
    classes=28_785,
    length=35,
    width=200,
    is_sequence=True,
    buffers=("positions",),
)
BERT = Workload(
    "bert",
    optimizer="adamw",
    gflop=684,
    batch_size=8,
    classes=30_528,
    length=128,
    width=768,
    layers=12,
    heads=12,
    inputs=("input_ids", "attention_mask", "token_type_ids", "labels", "next_sentence_label"),
    has_own_loss=True,
    is_sequence=True,
)
GPT2 = Workload(
    "gpt2",
    optimizer="adamw",
    gflop=394,
    batch_size=2,
    classes=50_257,
    length=256,
    width=768,
    layers=12,
    heads=12,
    inputs=("input_ids", "attention_mask", "labels"),
    has_own_loss=True,
    is_sequence=True,
)
RESNET18 = Workload(
    "resnet18",
    optimizer="sgd",
    gflop=170,
    batch_size=16,
    classes=1000,
    length=224,
    layers=2,
    is_image=True,
    has_batch_norm=True,
    data_batches=4,
)
WORKLOADS = {workload.name: workload for workload in (MLP, WORDLM, BERT, GPT2, RESNET18)}


def narrowed(workload: Workload) -> Workload:
    """A Transformer that keeps its shapes' variety, but takes thousands of steps in a minute."""
    return replace(workload, variant="narrow", classes=512, width=64, layers=2, heads=2)


def tiny(workload: Workload) -> Workload:
    """For trying the benchmark itself. Its figures mean nothing."""
    return replace(
        workload,
        variant="tiny",
        batch_size=4,
        classes=min(workload.classes, 100),
        length=min(workload.length, 64 if workload.is_image else 32),
        width=min(workload.width, 32),
        layers=min(workload.layers, 1),
        heads=min(workload.heads, 2),
    )


def to_json(workload: Workload) -> str:
    """How a workload is handed to another process."""
    return json.dumps(asdict(workload))


def from_json(text: str) -> Workload:
    fields = json.loads(text)
    for name in ("inputs", "buffers"):
        fields[name] = tuple(fields[name])
    return Workload(**fields)
