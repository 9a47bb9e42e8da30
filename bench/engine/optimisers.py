"""From the optimisers that an objective declares to torch's own, as the recipe has them."""

from collections.abc import Collection

import torch
from torch import nn

from bench.api import Adam, Objective, backbone_parameters
from bench.engine.device import Device
from bench.errors import BenchError
from bench.schema.methods import Recipe


def optimisers_for(
    objective: Objective, declared: Collection[Adam], recipe: Recipe, device: Device
) -> dict[Adam, torch.optim.Optimizer]:
    """One for each declaration. A backbone that has a rate of its own is in a second group, after the main one."""
    backbone = set[nn.Parameter]()
    if recipe.backbone_lr_scale != 1:
        backbone = backbone_parameters(objective)
        if not any(backbone.intersection(adam.parameters) for adam in declared):
            raise BenchError(
                f"backbone_lr_scale={recipe.backbone_lr_scale:g} would do nothing for {type(objective).__name__}, "
                "which trains no backbone. Leave it out, or give it to one stage with --set STAGE.backbone_lr_scale=. "
                "In your own objective, mark the backbone with `bench.api.as_backbone`."
            )
    return {adam: _optimiser(adam, backbone, recipe, device) for adam in declared}


def _optimiser(adam: Adam, backbone: set[nn.Parameter], recipe: Recipe, device: Device) -> torch.optim.Optimizer:
    groups = [{"params": [parameter for parameter in adam.parameters if parameter not in backbone]}]
    if own := [parameter for parameter in adam.parameters if parameter in backbone]:
        groups.append({"params": own})
    decay = adam.weight_decay if recipe.weight_decay is None else recipe.weight_decay
    if recipe.optimiser == "sgd":
        # Not fused: that kernel fails on a parameter whose first gradient comes later than the others'.
        return torch.optim.SGD(groups, adam.lr, momentum=recipe.sgd_momentum, weight_decay=decay)
    kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, adam.lr, adam.betas, weight_decay=decay, fused=device.where.type in ("cpu", "cuda"))


def set_rate(optimiser: torch.optim.Optimizer, rate: float, recipe: Recipe) -> None:
    """Give the main group this rate, and the backbone's its share of it."""
    main, *backbone = optimiser.param_groups
    main["lr"] = rate
    for group in backbone:
        group["lr"] = rate * recipe.backbone_lr_scale
