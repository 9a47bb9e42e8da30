"""A few steps of a stage on noise, through the real stepper."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from bench.api import Batch, View
from bench.engine.build import build
from bench.engine.device import Device
from bench.engine.feed import with_camera
from bench.engine.inference import evaluating, test_size
from bench.engine.predictor import Predictor
from bench.engine.rehearsal import noise_feed
from bench.engine.stepper import Losses, Stepper
from bench.schema.data import typical_camera
from bench.schema.records import StageConfig

CPU = Device(torch.device("cpu"))


class Fault(Exception):
    """What an objective does wrong, and how to mend it."""


class Trial:
    """A stage's objective, with a stepper and a feed of noise."""

    def __init__(
        self, config: StageConfig, device: Device = CPU, compiler: Callable[[Losses], Losses] | None = None
    ) -> None:
        self.config, self.device = config, device
        self.objective = build(config, fresh=False)
        self.stepper = Stepper(self.objective, config.recipe, device, compiler)
        # Step 0 runs every phase. The others run each of them again, without the steps in between.
        self.steps = sorted({0, 1, 2, *(phase.every for phase in self.stepper.phases)}) if config.steps else []
        recipe = config.recipe.model_copy(update={"steps": max(self.steps, default=0) + 1})
        self.stepper.recipe = recipe
        self.feed = noise_feed(config.model_copy(update={"recipe": recipe}), device)

    def step(self, number: int, batch: Batch | None = None) -> dict[str, Tensor]:
        self.device.seed(self.config.seed, number)
        return self.stepper(batch or self.feed.batch(number), number)

    def run(self, steps: Iterable[int]) -> list[dict[str, Tensor]]:
        return [self.step(number) for number in steps]

    def view(self) -> View:
        """Three test pictures of unlike brightness, with what `predict` is given beside them."""
        random = torch.Generator().manual_seed(0)
        noise = torch.rand(3, 5, *test_size(self.config), generator=random)
        values = noise / 2 + torch.tensor([0.25, 0.0, 0.5])[:, None, None, None]
        view = {"image": 2 * values[:, :3] - 1}
        if self.config.depth:
            view |= {"guide": 2 * values[:, 3:4] - 1, "distance": 2 + 78 * values[:, 4:]}
        view = {name: value.to(self.device.where, memory_format=torch.channels_last) for name, value in view.items()}
        return with_camera(view, typical_camera(*test_size(self.config)), self.device)

    def predict(self, view: View, *rows: int) -> Tensor:
        """The prediction for the given rows of the view, or all of it."""
        with evaluating(self.objective):
            chosen = {name: value[[*rows]] for name, value in view.items()} if rows else view
            return Predictor(self.config, self.objective).network(chosen)
