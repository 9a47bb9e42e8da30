"""What went into a stored stage."""

from collections.abc import Iterable, Iterator

from bench.schema.records import StageConfig
from bench.store import Store


def used_runs(config: StageConfig, with_depth: bool = True) -> list[str]:
    """The ids of the stages of other runs that a stage reads from the store: its origin, and its depth source."""
    used = [config.init.stage] if config.init else []
    if with_depth and config.depth and config.depth.kind == "run":
        used.append(config.depth.spec)
    return used


def lineage(store: Store, config: StageConfig, with_depth: bool = True) -> Iterator[StageConfig]:
    """A stage and all that went into it: its inputs, its origin, and the stored runs that give it depth."""
    yield config
    for used in stored_configs(store, used_runs(config, with_depth)):
        yield from lineage(store, used, with_depth)
    for given in config.inputs.values():
        yield from lineage(store, given.stage, with_depth)


def stored_configs(store: Store, ids: Iterable[str]) -> list[StageConfig]:
    """The configs of those of these stages that the store has."""
    return [folder.config() for stage in ids if (folder := store.find(stage)) and folder.config_file.exists()]


def behind(store: Store, ids: Iterable[str]) -> set[str]:
    """These stages, and all that went into them."""
    named = set(ids)
    return named | {one.id for config in stored_configs(store, named) for one in lineage(store, config)}
