"""From a method and the user's choices to the stages that must exist, with every input checked on the way."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from bench.data import matching
from bench.data.catalog import is_demo
from bench.data.checks import require
from bench.data.dataset import Dataset, Frame
from bench.data.fingerprint import fingerprint
from bench.data.labels import in_classes
from bench.data.pairs import disjoint, with_pairs
from bench.errors import BenchError, unknown
from bench.planning import depth_sources, test_sets
from bench.planning.domains import Domains
from bench.planning.test_sets import TestSet
from bench.registry import lookup, settings
from bench.schema.data import KITTI_CAMERA, KITTI_CLASSES, Classes
from bench.schema.methods import Domain, Recipe, Stage, Variant
from bench.schema.records import DepthSource, Entry, Input, Reads, StageConfig
from bench.store import Store
from bench.support.files import digest

TRUTH = ("depth", "depth_velodyne", "depth_improved", "label")


@dataclass(frozen=True)
class Request:
    method: str
    preset: str
    ablation: str = ""
    seed: int = 0
    test: str | None = None
    settings: Mapping[str, JsonValue] = field(default_factory=dict)


@dataclass
class Job:
    """A stage, and the frames that it trains on. They hold the fields that it reads and no others."""

    config: StageConfig
    frames: dict[Domain, list[Frame]]


@dataclass
class Plan:
    entry: Entry
    """Not yet tied to a benchmark."""
    jobs: list[Job]
    tests: list[TestSet]
    labelled: list[Dataset] = field(default_factory=list)
    """The datasets whose labels it trains on."""


def variant_of(domains: Domains, method: str) -> Variant:
    """The method as it is trained on this task and data."""
    declared = domains.registry.methods[method]
    return declared.variant(domains.task, declared.tasks[domains.task].without_pairs is None or domains.paired)


def stages_of(domains: Domains, request: Request) -> dict[str, Stage]:
    """The method's stages under the preset and the ablation."""
    registry, method = domains.registry, domains.registry.methods[request.method]
    preset = lookup("preset", request.preset, registry.presets)
    paired = method.tasks[domains.task].without_pairs is None or domains.paired
    stages = settings.stages_for(registry, request.method, domains.task, preset, paired, request.settings)
    if not request.ablation:
        return stages
    if request.ablation not in method.ablations:
        raise unknown(f"{request.method} ablation", request.ablation, method.ablations)
    return settings.apply(stages, method.ablations[request.ablation].settings)[0]


def plan(store: Store, domains: Domains, request: Request) -> Plan:
    registry, method = domains.registry, domains.registry.methods[request.method]
    declared = registry.graph(request.method, domains.task).values()
    replaces = "translator" in request.settings and not any("translator" in stage.params for stage in declared)
    given = {key: value for key, value in request.settings.items() if key != "translator" or not replaces}
    stages, changed = settings.apply(stages_of(domains, request), given)
    if replaces:
        name = registry.method_name(str(request.settings["translator"]))
        own = [stage.settings.get("translator") for stage in declared]
        if not any(own):
            raise BenchError(f"{request.method} has no style stage for {domains.task}, so it takes no translator.")
        changed |= {} if name in own else {"translator": name}

    for domain in domains.specs:  # a wrong folder is named before anything is fetched for it
        domains.dataset(domain)
    variant = variant_of(domains, request.method)
    if variant.weather and domains.weather not in (None, variant.weather):
        raise BenchError(
            f"On this data {method.label} can make only {variant.weather}, and the weather of "
            f"'{domains.dataset('target').name}' is {domains.weather}. Choose another method or target."
        )
    jobs: dict[str, Job] = {}
    for name, stage in stages.items():
        jobs[name] = _job(store, domains, name, stage, request.seed, jobs, name == list(stages)[-1])
    last = jobs[name].config
    tests = [
        _checked(domains, test, list(jobs.values())) for test in test_sets.choose(domains, request.test, last.classes)
    ]

    read = {domain for job in jobs.values() for domain in job.frames}
    entry = Entry(
        method=request.method,
        label=f"{method.label} ({method.ablations[request.ablation].label})" if request.ablation else method.label,
        task=domains.task,
        ablation=request.ablation,
        settings=changed,
        preset=request.preset,
        seed=request.seed,
        supervision=variant.supervision + (f"; depth: {last.depth.label}" if last.depth else ""),
        control=method.control,
        data={domain: domains.reference(domain, domain in read) for domain in domains.specs},
        stages=tuple(job.config.id for job in jobs.values()),
        recipe=last.identify(seed=0),
        code=store.code.of_all(path for job in jobs.values() for path in _code(job.config)),
    )
    return Plan(entry, list(jobs.values()), tests, [domains.dataset("source")] if "source" in read else [])


def _code(config: StageConfig) -> list[str]:
    return [config.objective, *([config.depth.spec] if config.depth and config.depth.kind == "plugin" else [])]


def _job(
    store: Store, domains: Domains, name: str, stage: Stage, seed: int, earlier: Mapping[str, Job], last: bool
) -> Job:
    inputs = {}
    for argument, origin in stage.inputs.items():
        parent, _, module = origin.partition(".")
        inputs[argument] = Input(stage=lookup("earlier stage", parent, earlier).config, module=module)
    inherited = next((given.stage.depth for given in inputs.values() if given.stage.depth), None)
    depth = _depth_source(store, domains, str(settings.core_settings(stage).get("depth", "none"))) or inherited

    fields = {domain: _fields(domains, stage, domain, depth, bool(inherited)) for domain in stage.reads}
    if (key := repr((fields, depth))) not in domains.training:
        domains.training[key] = _training_data(domains, fields, depth)
    frames, reads = domains.training[key]
    config = StageConfig(
        name=name,
        objective=stage.objective,
        version=version_of(store, stage.objective, stage.version),
        params=settings.objective_settings(stage),
        recipe=_counted(settings.recipe_of(stage), [read.frames for read in reads.values()]),
        seed=seed,
        reads=reads,
        inputs=inputs,
        depth=depth,
        kind=stage.kind or ("image" if stage.two_way and not last else domains.declared.kind),
        classes=_classes(domains, stage, fields, last),
        camera=domains.camera("source") if stage.camera else KITTI_CAMERA,
    )
    return Job(config, frames)


def _classes(domains: Domains, stage: Stage, fields: Mapping[Domain, list[str]], last: bool) -> Classes:
    """The task's for a stage that deals in classes. Any other is the same stage whatever the labels."""
    predicts = domains.declared.kind == "classes" and (last or stage.supervised)
    return domains.classes if predicts or any("label" in names for names in fields.values()) else KITTI_CLASSES


def _fields(domains: Domains, stage: Stage, domain: Domain, depth: DepthSource | None, inherited: bool) -> list[str]:
    truth = domains.registry.tasks[domains.task].truth
    fields = [name for name in stage.reads[domain] if depth or name not in depth_sources.FIELDS]
    if truth and domain == "target" and (labels := [name for name in fields if name in (truth, *TRUTH)]):
        raise BenchError(f"{stage.objective} reads the target's {labels[0]}, which adaptation may never train on.")
    if truth and domain == "source" and stage.supervised:
        fields.append(truth)
    if inherited:
        fields += ["guide", "right_guide"] if "right" in fields else ["guide"]
    return list(dict.fromkeys(["image", *fields]))


def _training_data(
    domains: Domains, fields: Mapping[Domain, list[str]], depth: DepthSource | None
) -> tuple[dict[Domain, list[Frame]], dict[Domain, Reads]]:
    frames = _training_frames(domains, fields, depth)
    return frames, {
        domain: Reads(frames=len(frames[domain]), fields={field: fingerprint(frames[domain], field) for field in names})
        for domain, names in fields.items()
    }


def _training_frames(
    domains: Domains, fields: Mapping[Domain, list[str]], depth: DepthSource | None
) -> dict[Domain, list[Frame]]:
    frames: dict[Domain, list[Frame]] = {}
    for domain, names in fields.items():
        dataset = domains.dataset(domain)
        stored = [name for name in names if name not in (*depth_sources.FIELDS, "pair", "matches")]
        stored += matching.NEEDS * ("matches" in names)
        frames[domain] = require(dataset, "train", stored + ["depth"] * bool(depth and depth.kind == "dataset"))
        if "label" in names and dataset.classes != domains.classes:
            frames[domain] = [_relabelled(frame, dataset.classes, domains.classes) for frame in frames[domain]]
        if "matches" in names:
            frames[domain] = matching.with_matches(frames[domain])
        if "pair" in names:
            other = domains.dataset("target" if domain == "source" else "source")
            frames[domain] = with_pairs(frames[domain], require(other, "train", ["image"]))
            if not frames[domain]:
                raise BenchError(f"This method needs aligned pairs, and '{dataset.name}' has none in '{other.name}'.")
    if len(frames) == 2 and not any("pair" in names for names in fields.values()):
        frames["source"], frames["target"] = disjoint(frames["source"], frames["target"])
    return {
        domain: [
            replace(frame, fields={name: frame.fields[name] for name in fields[domain]})
            for frame in (depth_sources.attach(chosen, depth) if depth else chosen)
        ]
        for domain, chosen in frames.items()
    }


def _relabelled(frame: Frame, own: Classes, wanted: Classes) -> Frame:
    return replace(frame, fields={**frame.fields, "label": in_classes(frame.fields["label"], own, wanted)})


def _depth_source(store: Store, domains: Domains, spec: str) -> DepthSource | None:
    if spec == "none":
        return None
    adapting = domains.registry.tasks[domains.task].truth is not None
    if spec == "auto":
        spec = "dataset" if not adapting and all(map(is_demo, domains.specs.values())) else depth_sources.DEPTH_ANYTHING
    try:
        source = depth_sources.resolve(domains.registry, store, spec)
    except BenchError as error:
        raise BenchError(
            f"{error}\n{f'--set depth= takes {depth_sources.ESTIMATORS}.' if adapting else depth_sources.SOURCES}"
        ) from error
    if adapting and (not source.estimated or _saw_target_depth(store, domains, source)):
        raise BenchError(
            f"depth={spec} could hand the target's true depth to an adaptation method. Name an estimator that has "
            f"not seen it: {depth_sources.ESTIMATORS}."
        )
    return source


def _saw_target_depth(store: Store, domains: Domains, source: DepthSource) -> bool:
    if source.kind != "run":
        return False
    target = fingerprint(require(domains.dataset("target"), "train", ["image"]), "image")
    return any(entry.stages[-1] == source.spec and entry.data["source"].id == target for entry in store.entries())


def _counted(recipe: Recipe, frames: list[int]) -> Recipe:
    """The recipe with its length in steps alone, so that two ways to say one length are one stage."""
    steps = recipe.steps
    if steps is None:
        steps = round(recipe.epochs * (recipe.epoch or max(frames, default=0)) / recipe.batch)
    if frames and steps == 0:
        raise BenchError("These settings leave a stage with no steps. Raise steps or epochs.")
    return recipe.model_copy(update={"steps": steps, "epochs": 0, "epoch": None})


def version_of(store: Store, objective: str, declared: int) -> str:
    """For an outside plugin, a hash of its source: edited code never gets the old code's run."""
    code = store.code.of(objective)
    return str(declared) if code is None else digest([declared, code])


def _checked(domains: Domains, test: TestSet, jobs: list[Job]) -> TestSet:
    """The test with what the last stage needs to predict, once it is known to share no picture with training."""
    paired = any("pair" in reads.fields for job in jobs for reads in job.config.reads.values())
    test_sets.check_apart(
        domains, test, [domain for domain in domains.specs if paired or any(domain in j.frames for j in jobs)]
    )
    if (depth := jobs[-1].config.depth) is None:
        return test
    if depth.kind == "dataset":
        require(test.dataset, "test", ["depth"])
    return replace(test, frames=depth_sources.attach(test.frames, depth))
