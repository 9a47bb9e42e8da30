"""Training on the source's labels: as they are, or in the target's style, or from a pretrained encoder."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, frozen
from bench.tasks import task_network


class Supervised(Objective):
    """Source-only; with a `translator`, the CycleGAN baseline; with an `encoder` as well, DACL's last stage."""

    def __init__(
        self,
        setup: Setup,
        *,
        lr: float,
        betas: Sequence[float],
        translator: nn.Module | None = None,
        encoder: nn.Module | None = None,
        **network: Any,
    ) -> None:
        super().__init__()
        self.net = task_network(setup, **network)
        self.size_multiple = self.net.size_multiple
        if encoder is not None:
            self.net.encoder.load_state_dict(encoder.state_dict())
        self.translator = None if translator is None else frozen(translator)
        self.lr, self.betas = lr, betas

    def phases(self) -> list[Phase]:
        return [Phase([self.losses], [Adam(self, lr=self.lr, betas=self.betas)])]

    def translated(self, view: View) -> Tensor:
        return view["image"] if self.translator is None else self.translator(view["image"], view.get("guide"))

    def losses(self, batch: Batch) -> Step:
        return Step({"task": self.net.loss(self.net(self.translated(batch.source)), batch.source)})

    def predict(self, view: View) -> Tensor:
        return self.net.predict(view["image"])
