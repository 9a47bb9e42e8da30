"""How the learning rates change over training. It is a function of the progress, so there is no state to save."""

import math

from bench.schema.methods import Recipe


def rate_factor(recipe: Recipe, progress: float) -> float:
    """What the recipe multiplies every learning rate by, at this share of training."""
    rise = progress / recipe.warm_up if progress < recipe.warm_up else 1
    return recipe.lr_scale * _decay(recipe, progress) * rise


def _decay(recipe: Recipe, progress: float) -> float:
    match recipe.schedule:
        case "linear":
            return 1 - progress
        case "poly":
            return (1 - progress) ** recipe.poly_power
        case "cosine":
            return (1 + math.cos(math.pi * progress)) / 2
        case None:
            fall = (1 - progress) / (1 - recipe.hold) if progress > recipe.hold else 1
            return fall * 0.5 ** sum(progress >= point for point in recipe.halve_at)
