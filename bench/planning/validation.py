"""Which stages are validated, on what and by which metric, and what came of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bench import scoring
from bench.data import matching
from bench.data.checks import require, require_pairs
from bench.data.dataset import Dataset, Frame
from bench.data.fingerprint import fingerprint
from bench.data.labels import in_classes
from bench.data.overlap import equal_pictures
from bench.data.validation import held_out
from bench.errors import BenchError, some
from bench.planning import depth_maps
from bench.planning.domains import Domains, camera_of
from bench.planning.test_sets import TestSet
from bench.registry import settings
from bench.schema.data import KITTI_CLASSES, shared
from bench.schema.methods import DOMAINS, IMPLIED_RECIPE, Domain, Recipe, Settings, Stage
from bench.schema.records import Reads, StageConfig, Validated, Validation
from bench.schema.scoring import Protocol
from bench.store import StageFolder

VAL = "val_"
"""In a stage's log, what stands before the metric's name."""
KEYS = ("validate_every", "validate_on", "keep")
PAIRS = Protocol(
    description="Against the aligned twin", scorer="bench.metrics.translation:Translation", reads=("pair",)
)
PAIRS_METRIC = "psnr_pair"


def result(folder: StageFolder) -> Validated | None:
    """The validation of the weights that a stage stores. None if it is unfinished or was not validated."""
    return folder.run().validated if folder.done else None


def settle(domains: Domains, method: str, stages: Mapping[str, Stage], given: Collection[str]) -> dict[str, Stage]:
    """The stages with `auto` resolved, and with no setting of validation where it would do nothing.

    `given` is the keys of the user's settings.
    """
    recipes = {name: settings.recipe_of(stage) for name, stage in stages.items()}
    able = [name for name, stage in stages.items() if _predicts(domains, stage, name == list(stages)[-1])]
    validated = [name for name in able if recipes[name].validate_every]
    for name, recipe in recipes.items():
        for key in KEYS:
            value = getattr(recipe, key)
            used = any(getattr(recipes[other], key) != IMPLIED_RECIPE[key] for other in validated)
            if value == IMPLIED_RECIPE[key] or name in validated or (used and f"{name}.{key}" not in given):
                continue
            if name not in able and (not able or f"{name}.{key}" in given or key == "validate_every"):
                remedy = f"Give it to {' or '.join(able)}" if able else "Leave it out"
                raise BenchError(
                    f"{key}={value} cannot be used: the stage '{name}' of {method} does not predict what "
                    f"{domains.task} is scored on. {remedy}."
                )
            if name in able:
                raise BenchError(f"{key}={value} needs validation. Add --set validate_every=STEPS, or leave it out.")
    settled = {}
    for name, stage in stages.items():
        values: Settings = {key: IMPLIED_RECIPE[key] for key in KEYS}
        if name in validated:
            values = {"validate_on": _chosen(domains, stages, recipes[name])}
        settled[name] = settings.updated(stage, {settings.core_key(stage, key): one for key, one in values.items()})
    return settled


def _predicts(domains: Domains, stage: Stage, last: bool) -> bool:
    """Whether the stage trains, and declares that it predicts what the task asks for."""
    kind = stage.kind or ("image" if stage.two_way and not last else None)
    return bool(stage.reads) and (kind == domains.declared.kind if kind else last or stage.supervised)


def _chosen(domains: Domains, stages: Mapping[str, Stage], recipe: Recipe) -> str:
    """What `validate_on` means for this method. A translator's truth is its input's twin in the target."""
    task, asked = domains.declared, recipe.validate_on
    allowed = ["source", "target", *(["matches"] if task.kind == "depth" else [])] if task.truth else ["target"]
    if asked == "auto":
        stereo = any({"right", "matches"} & set(stage.reads.get("target", ())) for stage in stages.values())
        return "matches" if stereo and "matches" in allowed else allowed[0]
    if asked not in allowed:
        raise BenchError(f"validate_on={asked} has no meaning for {domains.task}. Give auto or {' or '.join(allowed)}.")
    return asked


def _side(domains: Domains, recipe: Recipe) -> Domain:
    """The domain whose pictures are predicted on."""
    return "source" if recipe.validate_on == "source" or not domains.declared.truth else "target"


def sides(domains: Domains, stages: Mapping[str, Stage]) -> list[Domain]:
    """The domains that any of these settled stages is validated on."""
    recipes = [settings.recipe_of(stage) for stage in stages.values()]
    return [side for side in DOMAINS if any(one.validate_every and _side(domains, one) == side for one in recipes)]


def trainable(domains: Domains, frames: list[Frame], validated: Sequence[Domain]) -> list[Frame]:
    """The frames without those that are held out of these domains, their twins, and copies of their pictures."""
    for side in validated:
        dataset, aside = held_out(domains.dataset(side))
        images, scenes = {frame.fields["image"] for frame in aside}, {frame.scene for frame in aside} - {None}
        images |= {copy.fields["image"] for _, copy in equal_pictures(require(dataset, "val", ["image"]), frames)}
        frames = [frame for frame in frames if frame.fields["image"] not in images and frame.scene not in scenes]
        if not frames:
            raise BenchError(
                f"The validation frames of '{dataset.name}' leave nothing to train on. List fewer in "
                f"{dataset.root / 'val.txt'}, or add training frames."
            )
    return frames


def attach(domains: Domains, config: StageConfig) -> tuple[StageConfig, list[Frame]]:
    """A settled stage with what it is validated on, and those frames."""
    if not config.recipe.validate_every:
        return config, []
    side, on = _side(domains, config.recipe), config.recipe.validate_on
    dataset = held_out(domains.dataset(side)).dataset
    protocol, metric, lower_is_better = _measure(domains)
    truth = ("matches",) if on == "matches" else protocol.reads
    try:
        frames = _frames(domains, dataset, config, truth)
    except BenchError as error:
        raise BenchError(f"The stage '{config.name}' cannot be validated with validate_on={on}. {error}") from error
    classes = KITTI_CLASSES
    if config.kind == "classes":
        classes = config.classes if side == "source" else dataset.classes
        if not shared(classes, config.classes):
            raise BenchError(f"validate_on={on}: '{dataset.name}' has no class that the model predicts. Leave it out.")
        labels = [in_classes(frame.fields["label"], dataset.classes, classes) for frame in frames]
        frames = [
            replace(one, fields={**one.fields, "label": label}) for one, label in zip(frames, labels, strict=True)
        ]
    names = ["image", *truth, *(["guide", "distance"] if config.depth else [])]
    frames = [replace(frame, fields={name: frame.fields[name] for name in names}) for frame in frames]
    validation = Validation(
        reads=Reads(frames=len(frames), fields={name: fingerprint(frames, name) for name in names}),
        protocol=protocol,
        metric=metric,
        lower_is_better=lower_is_better,
        classes=classes,
        camera=camera_of(dataset, frames),
    )
    return config.model_copy(update={"validation": validation}), frames


def _frames(domains: Domains, dataset: Dataset, config: StageConfig, truth: Sequence[str]) -> list[Frame]:
    """The dataset's `val` frames with their truth, and with the depth that guides the stage."""
    stored = matching.NEEDS if "matches" in truth else [name for name in truth if name != "pair"]
    frames = require(dataset, "val", [*stored, *(["depth"] if config.depth and config.depth.kind == "dataset" else [])])
    if "matches" in truth:
        frames = matching.with_matches(frames)
    if "pair" in truth:
        target = domains.dataset("target")
        frames = require_pairs(dataset, frames, [*target.frames("val"), *require(target, "train", ["image"])])
        if not frames:
            raise BenchError(
                f"A translator is validated on aligned pairs, and '{dataset.name}' has none in '{target.name}'. "
                "Leave out validate_every, and watch preview.png."
            )
    return depth_maps.attach(frames, config.depth, dataset.optics) if config.depth else frames


def _measure(domains: Domains) -> tuple[Protocol, str, bool]:
    """The protocol for data of any origin, the metric that its table ranks by, and whether lower is better."""
    registry, task = domains.registry, domains.declared
    if not task.truth:
        return PAIRS, PAIRS_METRIC, False
    tasks = [domains.task, *registry.tasks_of(task.kind)]
    measures = [
        ((tasks.index(benchmark.task), benchmark.takes != "any"), benchmark, table)
        for table in registry.tables.values()
        if table.rank_by and (benchmark := registry.benchmarks.get(table.benchmark or "")) and benchmark.task in tasks
    ]
    if not measures:
        raise BenchError(f"No table ranks {domains.task}, so it has no metric to validate by. Give one a `rank_by`.")
    _, benchmark, table = min(measures, key=lambda measure: measure[0])
    metric = table.rank_by[0]
    return scoring.protocols(benchmark)[0][1], metric, table.columns[metric].better == "lower"


def check_apart(frames: Sequence[Frame], test: TestSet) -> None:
    """Refuse a validation picture that is a test picture."""
    twins = [replace(frame, fields={"image": frame.fields["pair"]}) for frame in frames if "pair" in frame.fields]
    if frames and (equal := equal_pictures([*frames, *twins], [*test.frames, *test.reference])):
        raise BenchError(
            f"{len(equal)} test pictures for {test.benchmark} on '{test.dataset.name}' are also validation "
            f"pictures: {some([validated.name for validated, _ in equal])}. Take them out of one of the two."
        )


def supervision(configs: Sequence[StageConfig], swept: bool = False) -> str:
    """What a row's supervision gains if its weights, or if `swept` its settings, were chosen on more than it reads."""
    read = {(domain, name) for config in configs for domain, reads in config.reads.items() for name in reads.fields}
    used = []
    for config in configs:
        if config.validation is None or not (swept or config.recipe.keep == "best"):
            continue
        fields, on = config.validation.reads.fields, config.recipe.validate_on
        if "pair" in fields:
            used += [] if any(name == "pair" for _, name in read) else ["pairs"]
        elif on == "matches":
            used += [] if read & {("target", "right"), ("target", "matches")} else ["target stereo"]
        elif on == "target" or not read & {("source", name) for name in config.validation.protocol.reads}:
            used.append(f"{on} labels")
    return f"; chosen on {' and '.join(dict.fromkeys(used))}" if used else ""
