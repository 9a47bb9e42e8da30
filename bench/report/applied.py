"""The settings that had an effect on a stage."""

from bench.schema.methods import Settings
from bench.schema.records import StageConfig

AS_STEPS = ("epochs", "epoch")
"""Planning turns these into `steps`."""
WITHOUT_TRAINING = ("size", "test_size")


def applied_settings(config: StageConfig) -> Settings:
    """The trainer's settings, defaults included, then the objective's."""
    recipe = config.recipe.model_dump(mode="json")
    recipe["test_size"] = recipe["test_size"] or recipe["size"]
    kept = [key for key in recipe if key not in AS_STEPS] if config.steps else WITHOUT_TRAINING
    params = dict(config.params)
    if params.get("backbone") == "unet":  # it has no published weights
        params.pop("pretrained", None)
    # An objective's setting may have the name of one of the trainer's.
    named = {f"{key} (objective)" if key in kept else key: value for key, value in params.items()}
    return {key: recipe[key] for key in kept} | named
