"""Atapour-Abarghouei and Breckon, "Real-Time Monocular Depth Estimation using Synthetic Data", CVPR 2018.

Their idea on the shared networks: their own generator and their GTA5 data are not reproduced.
"""

from torch import Tensor, nn

from bench.api import Objective, Setup, View
from bench.nn.layers import size_multiple
from bench.tasks import TaskNetwork


class TranslateThenPredict(Objective):
    """Trains nothing: it gives a real image the synthetic style that the source-only network knows."""

    def __init__(self, setup: Setup, *, to_source: nn.Module, net: TaskNetwork) -> None:
        super().__init__()
        self.to_source, self.net = to_source, net
        self.size_multiple = size_multiple(to_source, net)

    def predict(self, view: View) -> Tensor:
        return self.net.predict(self.to_source(view["image"], view.get("guide")))
