"""The settings that had an effect on a stage."""

from bench.schema.methods import Settings
from bench.schema.records import StageConfig

WITHOUT_TRAINING = ("size", "test_size")


def applied_settings(config: StageConfig) -> Settings:
    """The trainer's settings, defaults included, then the objective's."""
    recipe = config.recipe.model_dump(mode="json")
    recipe["test_size"] = recipe["test_size"] or recipe["size"]
    idle = _idle(recipe, config.params) | config.recipe.idle().keys()
    kept = [key for key in recipe if key not in idle] if config.steps else WITHOUT_TRAINING
    params = {key: value for key, value in config.params.items() if key in recipe or key not in idle}
    # An objective's setting may have the name of one of the trainer's.
    named = {f"{key} (objective)" if key in kept else key: value for key, value in params.items()}
    return {key: recipe[key] for key in kept} | named


def _idle(recipe: Settings, params: Settings) -> set[str]:
    """The settings that the values of others leave without effect."""
    conditions = {
        ("epochs", "epoch"): True,  # planning turns them into steps
        ("pretrained",): params.get("backbone") == "unet",  # which has no published weights
        ("validate_on", "keep"): not recipe.get("validate_every"),
    }
    return {key for keys, idle in conditions.items() if idle for key in keys}
