"""What a method is written against. A method describes its networks and losses; the trainer does the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from bench.errors import BenchError
from bench.schema.data import KITTI_CLASSES, Classes

M = TypeVar("M", bound=nn.Module)
_BACKBONE_MARK = "_bench_backbone"

View = dict[str, Tensor]
"""One domain's part of a batch: the fields that the stage reads, and `index`, each sample's frame number.

| image, right, pair | B x 3 x H x W in [-1, 1]                                      |
| depth              | B x 1 x H x W in metres; 0 where unknown                      |
| matches            | B x 1 x H x W metres by stereo matching; 0 where unsure       |
| label              | B x H x W int64; 255 where ignored                            |
| guide              | B x 1 x H x W relative inverse depth, from -1 (far) to 1      |
| distance           | B x 1 x H x W complete depth in metres, from the same source  |
| stereo             | B; disparity as a share of the width is `stereo / depth`      |
| focal              | B; the vertical focal length as a share of the height         |
| NAME_ids           | B x 1 x H x W whole numbers from 0 to 255, as floats          |
| camera             | B x 3: `focal_x`, `focal_y` and `horizon`, as below           |

The focal lengths are shares of the picture's width and height, and the horizon is a row as a share of its height.
`predict` always gets `camera`: the dataset's calibration, or else a typical camera for the photo's shape. Training
gets it in the source's view, for a stage that declares `camera: true`. It is the whole picture's, before augmentation.
"""


class Batch(NamedTuple):
    source: View
    target: View
    progress: Tensor
    """The share of training done, from 0 to 1."""
    kept: dict[str, Tensor]
    """What this step's earlier phases kept, detached."""


@dataclass
class Step:
    losses: dict[str, Tensor]
    """Weighted scalar terms, each a mean over the batch. Their sum is minimised."""
    keep: dict[str, Tensor] = field(default_factory=dict)
    """Tensors for later phases and `after_step`, with the batch as their first axis."""


class Adam:
    """Declares an optimiser over the modules' trainable parameters. Phases that list one object share its state.

    Its `weight_decay` is coupled, as in `torch.optim.Adam`: an L2 term that is added to the gradient. The setting
    `optimiser` turns it into AdamW, whose decay is decoupled, or into SGD. The setting `weight_decay` replaces its own.
    """

    def __init__(self, *modules: nn.Module, lr: float, betas: Sequence[float], weight_decay: float = 0.0) -> None:
        self.parameters = [parameter for parameter in nn.ModuleList(modules).parameters() if parameter.requires_grad]
        self.lr, self.betas, self.weight_decay = lr, (betas[0], betas[1]), weight_decay


@dataclass
class Phase:
    """One update. Only its optimisers' parameters get gradients."""

    losses: Sequence[Callable[[Batch], Step]]
    """Run in turn, each with its own backward pass; the gradients add up."""
    optimisers: Sequence[Adam]
    every: int = 1
    compile: bool = True
    """False for what torch.compile cannot do, such as a gradient penalty."""

    def __post_init__(self) -> None:
        for optimiser in self.optimisers:
            if not isinstance(optimiser, Adam):
                kind = type(optimiser)
                raise BenchError(
                    f"A Phase was given a {kind.__module__}.{kind.__name__}, but the trainer builds the optimisers. "
                    "Declare one with `bench.api.Adam(module, lr=..., betas=...)`."
                )
        if self.every < 1:
            raise BenchError(f"A Phase cannot run every {self.every} steps. Set its interval to 1 or more.")


@dataclass(frozen=True)
class Setup:
    """What an objective may need to know about its stage."""

    size: tuple[int, int]
    batch: int
    frames: dict[str, int]
    """The number of training frames in each domain that it reads."""
    guided: bool
    """Whether the stage has a depth source."""
    fresh: bool
    """False if stored weights are about to replace the initial ones, so that pretrained ones need not be fetched."""
    classes: Classes = KITTI_CLASSES
    """The names of the labels' values, and of the channels of logits."""


class Objective(nn.Module):
    """One training stage, built as `Class(setup, **inputs, **settings)`.

    All its state is parameters or buffers; a buffer that only training needs is registered with `persistent=False`.
    It never calls `backward`, `step`, `.item()` or `.to(device)`, and draws random numbers from torch alone.
    """

    full_resolution = False
    """Whether `predict` is made for photos of any size, so that they need not be brought to the training size."""

    depth_fields: tuple[str, ...] = ("guide", "distance")
    """Those that `predict` gets if the stage has a depth source. `distance` is slow to make, so name only the used."""

    size_multiple: int | None = None
    """What the sides of `predict`'s input must be multiples of. A photo at full resolution is padded to that.

    By default it is the largest power of two that divides both training sides, or 1 for an objective that sets
    `full_resolution` or has no parameters.
    """

    def phases(self) -> list[Phase]:
        """The updates of one step, in order. Called once, when the objective is on its device."""
        return []

    def after_step(self, batch: Batch) -> None:
        """Update queues and averages. Runs without gradients."""

    def predict(self, view: View) -> Tensor:
        """Images in [-1, 1], depth in metres (B x 1 x H x W) or class logits. Runs in evaluation mode."""
        raise NotImplementedError


def require_at_least(least: int, **settings: int) -> None:
    """Refuse a count that no network can be built from, as in `require_at_least(1, width=width)`."""
    for name, value in settings.items():
        if value < least:
            raise BenchError(f"{name}={value} is too small. Give {least} or more.")


def frozen(module: M) -> M:
    """Fix a module's parameters and its normalisation statistics."""
    return module.requires_grad_(False).eval()


def as_backbone(module: M) -> M:
    """Mark a module as a backbone, whose learning rate the setting `backbone_lr_scale` multiplies.

    The mark stays with the module, in its copies and in later stages that take it as an input.
    """
    setattr(module, _BACKBONE_MARK, True)
    return module


def backbone_parameters(module: nn.Module) -> set[nn.Parameter]:
    """The parameters of all that is marked with `as_backbone` within a module."""
    marked = [part for part in module.modules() if hasattr(part, _BACKBONE_MARK)]
    return {parameter for part in marked for parameter in part.parameters()}


def full_precision(like: Tensor) -> torch.autocast:
    """A block that computes in float32, and so do its gradients. Cast its inputs with `.float()`."""
    return torch.autocast("cuda" if like.is_cuda else "cpu", enabled=False)
