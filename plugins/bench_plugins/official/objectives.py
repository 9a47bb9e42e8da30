"""What the official test scripts compute, on our networks. These objectives only predict."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from bench.api import Objective, Setup, View
from bench.nn.generator import ResnetGenerator
from bench.tasks.depth import DepthNetwork
from bench.tasks.network import TaskNetwork

Sizes = Mapping[str, int]


def generator(sizes: Sizes, running_statistics: bool) -> ResnetGenerator:
    # Not our group norm, whose rounding in a channels-last layout moves the output by more than 1e-4.
    norm = partial(nn.InstanceNorm2d, track_running_stats=running_statistics)
    return ResnetGenerator(sizes["width"], sizes["blocks"], norm=norm)


class Translator(Objective):
    size_multiple = ResnetGenerator.size_multiple

    def __init__(self, setup: Setup, *, to_target: Sizes, running_statistics: bool) -> None:
        super().__init__()
        self.to_target = generator(to_target, running_statistics)

    def predict(self, view: View) -> Tensor:
        return self.to_target(view["image"])


class TwoPathDepth(Objective):
    """GASDA's mean of two depths: of the image, and of its translation to the source's look."""

    size_multiple = TaskNetwork.size_multiple

    def __init__(
        self,
        setup: Setup,
        *,
        target_net: Sizes,
        source_net: Sizes,
        to_source: Sizes,
        running_statistics: bool,
        max_depth: float,
    ) -> None:
        super().__init__()
        network = partial(DepthNetwork, setup, max_depth=max_depth, backbone="unet", pretrained=False)
        self.target_net, self.source_net = network(**target_net), network(**source_net)
        self.to_source = generator(to_source, running_statistics)

    def predict(self, view: View) -> Tensor:
        return (self.target_net.predict(view["image"]) + self.source_net.predict(self.to_source(view["image"]))) / 2


class Segmentation(Objective):
    """`classes` names each output. A scored class gets the largest of its outputs; the others cannot win."""

    size_multiple = TaskNetwork.size_multiple

    def __init__(self, setup: Setup, *, net: Sizes, classes: Sequence[str], tanh_logits: bool) -> None:
        super().__init__()
        self.net = TaskNetwork(setup, len(classes), width=net["width"], backbone="unet", pretrained=False)
        self.members = [[index for index, own in enumerate(classes) if own == name] for name in setup.classes]
        self.tanh_logits = tanh_logits

    def predict(self, view: View) -> Tensor:
        outputs = self.net.predict(view["image"])
        logits = torch.stack([outputs[:, members].amax(1) for members in self.members], 1)
        return logits.tanh() if self.tanh_logits else logits
