"""From a method and the user's choices to the stages that must exist, with every input checked on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pydantic import JsonValue

from bench.data import matching
from bench.data.catalog import is_demo
from bench.data.checks import require, require_pairs
from bench.data.dataset import Dataset, Field, Frame
from bench.data.fingerprint import fingerprint
from bench.data.labels import in_classes
from bench.data.overlap import require_two_domains
from bench.data.pairs import disjoint
from bench.errors import BenchError
from bench.planning import annotators, depth_maps, depth_sources, origins, test_sets, validation
from bench.planning.depth_sources import NONE, DepthUse
from bench.planning.domains import Domains
from bench.planning.test_sets import TestSet
from bench.registry import Registry, lookup, settings
from bench.schema.data import KITTI_CAMERA, KITTI_CLASSES, Classes
from bench.schema.methods import Domain, Method, Recipe, Settings, Stage, Variant
from bench.schema.records import DataRef, DepthSource, Entry, Input, Origin, Reads, StageConfig
from bench.store import Store
from bench.support.files import digest

TRUTH = ("depth", "depth_velodyne", "depth_improved", "label")


@dataclass(frozen=True)
class Request:
    """One method with one value of each option."""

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
    val: list[Frame] = field(default_factory=list)
    """The frames that it is validated on."""
    models: Sequence[annotators.Model] = ()
    """Those that annotate its frames."""


@dataclass
class Plan:
    """What one request trains and is scored on."""

    entry: Entry
    """Not yet tied to a benchmark."""
    jobs: list[Job]
    tests: list[TestSet]
    labelled: list[Dataset] = field(default_factory=list)
    """The datasets whose labels it trains on."""


def is_paired(domains: Domains, method: str) -> bool:
    """Whether the method trains as declared on this data, and not as its variant `without_pairs`."""
    return domains.registry.methods[method].tasks[domains.task].without_pairs is None or domains.paired


def variant_of(domains: Domains, method: str) -> Variant:
    """The method as it is trained on this task and data."""
    return domains.registry.methods[method].variant(domains.task, is_paired(domains, method))


def stages_of(registry: Registry, task: str, paired: bool, request: Request) -> dict[str, Stage]:
    """The method's stages under the preset and the ablation."""
    preset = lookup("preset", request.preset, registry.presets)
    stages = settings.stages_for(registry, request.method, task, preset, paired, request.settings)
    if not request.ablation:
        return stages
    ablation = lookup(f"{request.method} ablation", request.ablation, registry.methods[request.method].ablations)
    return settings.apply(stages, ablation.settings)[0]


def _with_settings(registry: Registry, task: str, paired: bool, request: Request) -> tuple[dict[str, Stage], Settings]:
    """The stages under the user's settings too, and those of the settings that a row must show."""
    declared = registry.graph(request.method, task).values()
    replaces = "translator" in request.settings and not any("translator" in stage.params for stage in declared)
    given = {key: value for key, value in request.settings.items() if key != "translator" or not replaces}
    before = stages_of(registry, task, paired, request)
    given = {key: value for key, value in given.items() if key not in origins.settable(before)}
    stages, changed = settings.apply(before, given)
    if replaces:
        translator = registry.method_name(str(request.settings["translator"]))
        defaults = [stage.settings.get("translator") for stage in declared]
        if not any(defaults):
            raise BenchError(f"{request.method} has no style stage for {task}, so it takes no translator.")
        if translator not in defaults:
            changed["translator"] = translator
    for name, stage in stages.items():
        # A stage that trains on a guide is told when there is none. Any other use of depth cannot do without.
        optional = any("guide" in fields for fields in stage.reads.values())
        if not optional and _depth_value(stage) == NONE and _depth_value(before[name]) != NONE:
            raise BenchError(f"{request.method} cannot work without depth. Leave out depth={NONE}, or name a source.")
    return stages, changed


def plan(store: Store, domains: Domains, request: Request) -> Plan:
    """The stages to train for a request, the entry that names them, and the test sets to score the last on."""
    registry, method = domains.registry, domains.registry.methods[request.method]
    stages, changed = _with_settings(registry, domains.task, is_paired(domains, request.method), request)
    for domain in domains.specs:  # a wrong folder is named before anything is fetched for it
        domains.dataset(domain)
    variant = variant_of(domains, request.method)
    if variant.weather and domains.weather not in (None, variant.weather):
        raise BenchError(
            f"On this data {method.label} can make only {variant.weather}, and the weather of "
            f"'{domains.dataset('target').name}' is {domains.weather}. Choose another method or target."
        )
    stages = validation.settle(domains, request.method, stages, request.settings)
    held_out = validation.sides(domains, stages)
    starts, shown = origins.resolve(store, domains, stages, request.settings)
    changed = dict(sorted({**changed, **shown}.items())) if shown else changed
    jobs: dict[str, Job] = {}
    for name, stage in stages.items():
        job = _job(store, domains, request, name, stage, jobs, name == list(stages)[-1], held_out)
        config, val = validation.attach(domains, job.config)
        jobs[name] = _starting_from(replace(job, config=config, val=val), starts.get(name))
    last = jobs[name].config
    tests = [
        _checked(domains, test, list(jobs.values())) for test in test_sets.choose(domains, request.test, last.classes)
    ]
    tests = [test_sets.with_protocols(domains, test, stages[name].protocols) for test in tests]
    tests = [origins.checked(store, domains, test, starts.values()) for test in tests] if starts else tests

    read = {domain for job in jobs.values() for domain in job.frames}
    data = {domain: domains.reference(domain, domain in read) for domain in domains.specs}
    configs = [job.config for job in jobs.values()]
    models = [model for job in jobs.values() for model in job.models]
    entry = _entry(store, method, variant, domains.task, request, changed, configs, data, models)
    entry = origins.with_supervision(entry, starts.values())
    return Plan(entry, list(jobs.values()), tests, [domains.dataset("source")] if "source" in read else [])


def plan_untrained(registry: Registry, store: Store, task: str, request: Request) -> tuple[Entry, StageConfig]:
    """The entry and the stage of a method that trains nothing, without any data.

    No input is known yet, so `auto` stands for the depth that comes with it.
    """
    method, declared = registry.methods[request.method], registry.tasks[task]
    stages, changed = _with_settings(registry, task, True, request)
    name, stage = list(stages.items())[-1]
    use = DepthUse(has_depth=lambda: True, adapting=declared.truth is not None)
    config = _config(
        store,
        name,
        stage,
        request.seed,
        {},
        depth=_depth_source(registry, store, stage, use),
        kind=stage.kind or declared.kind,
        classes=registry.class_set(declared.classes) if declared.classes else KITTI_CLASSES,
    )
    return _entry(store, method, method.tasks[task], task, request, changed, [config], {}), config


def _entry(
    store: Store,
    method: Method,
    variant: Variant,
    task: str,
    request: Request,
    changed: Settings,
    configs: Sequence[StageConfig],
    data: dict[Domain, DataRef],
    models: Sequence[annotators.Model] = (),
) -> Entry:
    last = configs[-1]
    code = [*(path for config in configs for path in _code(config)), *(model.annotator.load for model in models)]
    return Entry(
        method=request.method,
        label=f"{method.label} ({method.ablations[request.ablation].label})" if request.ablation else method.label,
        task=task,
        ablation=request.ablation,
        settings=changed,
        preset=request.preset,
        seed=request.seed,
        supervision=variant.supervision
        + (f"; depth: {last.depth.label}" if last.depth else "")
        + "".join(dict.fromkeys(f"; {model.label}" for model in models))
        + validation.supervision(configs),
        control=method.control,
        data=data,
        stages=tuple(config.id for config in configs),
        recipe=last.identify(seed=0),
        code=store.code.of_all(code),
    )


def _config(store: Store, name: str, stage: Stage, seed: int, reads: dict[Domain, Reads], **fields: Any) -> StageConfig:
    """A declared stage as the store holds it. `fields` are those of the config that follow from the task and data."""
    return StageConfig(
        name=name,
        objective=stage.objective,
        version=version_of(store, stage.objective, stage.version),
        params={key: value for key, value in settings.objective_settings(stage).items() if key not in stage.annotators},
        recipe=_in_steps(settings.recipe_of(stage), [read.frames for read in reads.values()]),
        seed=seed,
        reads=reads,
        **fields,
    )


def _code(config: StageConfig) -> list[str]:
    """The import paths of the code that a stage runs."""
    return [config.objective, *([config.depth.spec] if config.depth and config.depth.kind == "plugin" else [])]


def _job(
    store: Store,
    domains: Domains,
    request: Request,
    name: str,
    stage: Stage,
    earlier: Mapping[str, Job],
    last: bool,
    held_out: Sequence[Domain],
) -> Job:
    inputs = {}
    for argument, origin in stage.inputs.items():
        parent, _, module = origin.partition(".")
        inputs[argument] = Input(stage=lookup("earlier stage", parent, earlier).config, module=module)
    inherited = next((given.stage.depth for given in inputs.values() if given.stage.depth), None)
    depth = _depth_source(domains.registry, store, stage, _depth_use(domains, request.method, stage)) or inherited

    fields = {domain: _fields(domains, stage, domain, depth, bool(inherited)) for domain in stage.reads}
    models = annotators.resolve(stage)
    if (key := repr((fields, depth, models, held_out))) not in domains.training:
        domains.training[key] = _training_data(domains, fields, depth, models, held_out)
    frames, reads = domains.training[key]
    config = _config(
        store,
        name,
        stage,
        request.seed,
        reads,
        inputs=inputs,
        depth=depth,
        kind=stage.kind or ("image" if stage.two_way and not last else domains.declared.kind),
        classes=_classes(domains, stage, fields, last),
        camera=domains.camera("source") if stage.camera else KITTI_CAMERA,
    )
    if config.kind == "depth" and (reads or inputs):
        camera = domains.camera("target" if "target" in reads else "source")
        config = config.model_copy(update={"learnt_through": camera})
    return Job(config, frames, models=models)


def _starting_from(job: Job, origin: Origin | None) -> Job:
    return replace(job, config=job.config.model_copy(update={"init": origin})) if origin else job


def _classes(domains: Domains, stage: Stage, fields: Mapping[Domain, list[str]], last: bool) -> Classes:
    """The classes of a stage: the task's if it reads or predicts labels. Any other is one stage whatever they are."""
    predicts = domains.declared.kind == "classes" and (last or stage.supervised)
    return domains.classes if predicts or any("label" in names for names in fields.values()) else KITTI_CLASSES


def _fields(domains: Domains, stage: Stage, domain: Domain, depth: DepthSource | None, inherited: bool) -> list[str]:
    truth = domains.registry.tasks[domains.task].truth
    fields = [name for name in stage.reads[domain] if depth or name not in depth_maps.FIELDS]
    if truth and domain == "target" and (labels := [name for name in fields if name in (truth, *TRUTH)]):
        raise BenchError(f"{stage.objective} reads the target's {labels[0]}, which adaptation may never train on.")
    if truth and domain == "source" and stage.supervised:
        fields.append(truth)
    if inherited:
        fields += ["guide", "right_guide"] if "right" in fields else ["guide"]
    return list(dict.fromkeys(["image", *fields]))


def _training_data(
    domains: Domains,
    fields: Mapping[Domain, list[str]],
    depth: DepthSource | None,
    models: Sequence[annotators.Model],
    held_out: Sequence[Domain],
) -> tuple[dict[Domain, list[Frame]], dict[Domain, Reads]]:
    frames = _training_frames(domains, fields, depth, models, held_out)
    return frames, {
        domain: Reads(frames=len(frames[domain]), fields={field: fingerprint(frames[domain], field) for field in names})
        for domain, names in fields.items()
    }


def _training_frames(
    domains: Domains,
    fields: Mapping[Domain, list[str]],
    depth: DepthSource | None,
    models: Sequence[annotators.Model],
    held_out: Sequence[Domain],
) -> dict[Domain, list[Frame]]:
    derived = [
        *depth_maps.FIELDS,
        "pair",
        "matches",
        "focal",
        *(name for model in models for name in model.annotator.fields),
    ]
    frames: dict[Domain, list[Frame]] = {}
    for domain, names in fields.items():
        dataset = domains.dataset(domain)
        stored = [name for name in names if name not in derived]
        if "matches" in names:
            stored += matching.NEEDS
        if depth and depth.kind == "dataset":
            stored.append("depth")
        frames[domain] = validation.trainable(domains, require(dataset, "train", stored), held_out)
        if "label" in names and dataset.classes != domains.classes:
            frames[domain] = [_relabelled(frame, dataset.classes, domains.classes) for frame in frames[domain]]
        if "matches" in names:
            frames[domain] = matching.with_matches(frames[domain])
        if "focal" in names:
            focal = Field(np.array, (), (float(domains.camera(domain).focal_y),))
            frames[domain] = [replace(frame, fields={**frame.fields, "focal": focal}) for frame in frames[domain]]
        for model in models:
            frames[domain] = annotators.attach(frames[domain], model)
        if "pair" in names:
            other = domains.dataset("target" if domain == "source" else "source")
            frames[domain] = require_pairs(dataset, frames[domain], require(other, "train", ["image"]))
            if not frames[domain]:
                raise BenchError(f"This method needs aligned pairs, and '{dataset.name}' has none in '{other.name}'.")
    if len(frames) == 2 and not any("pair" in names for names in fields.values()):
        if domains.declared.kind == "image":
            require_two_domains(frames["source"], frames["target"])
        frames["source"], frames["target"] = disjoint(frames["source"], frames["target"])
    return {
        domain: [
            replace(frame, fields={name: frame.fields[name] for name in fields[domain]})
            for frame in (depth_maps.attach(chosen, depth, domains.dataset(domain).optics) if depth else chosen)
        ]
        for domain, chosen in frames.items()
    }


def _relabelled(frame: Frame, own: Classes, wanted: Classes) -> Frame:
    return replace(frame, fields={**frame.fields, "label": in_classes(frame.fields["label"], own, wanted)})


def _depth_value(stage: Stage) -> str:
    return str(settings.core_settings(stage).get("depth", NONE))


def _depth_source(registry: Registry, store: Store, stage: Stage, use: DepthUse) -> DepthSource | None:
    value = _depth_value(stage)
    return None if value == NONE else depth_sources.resolve(registry, store, value, use)


def _depth_use(domains: Domains, method: str, stage: Stage) -> DepthUse:
    """What training needs of a depth source. Only generated scenes are known to have dense depth throughout."""
    ablations = domains.registry.methods[method].ablations
    return DepthUse(
        has_depth=lambda: True if all(map(is_demo, domains.specs.values())) else None,
        adapting=domains.declared.truth is not None,
        in_metres=domains.registry.methods[method].optical or any("distance" in one for one in stage.reads.values()),
        target_id=lambda: fingerprint(require(domains.dataset("target"), "train", ["image"]), "image"),
        ablation=next((name for name, ablation in ablations.items() if ablation.settings.get("depth") == NONE), None),
    )


def _in_steps(recipe: Recipe, frames: list[int]) -> Recipe:
    """The recipe with its length in steps alone, so that two ways to say one length are one stage."""
    steps = recipe.steps
    if steps is None:
        steps = round(recipe.epochs * (recipe.epoch or max(frames, default=0)) / recipe.batch)
    if frames and steps == 0:
        raise BenchError("These settings leave a stage with no steps. Raise steps or epochs.")
    return recipe.model_copy(update={"steps": steps, "epochs": 0, "epoch": None})


def version_of(store: Store, objective: str, declared: int) -> str:
    """A stage's version. An outside plugin's covers its source, so edited code never gets the old code's run."""
    code = store.code.of(objective)
    return str(declared) if code is None else digest([declared, code])


def _checked(domains: Domains, test: TestSet, jobs: list[Job]) -> TestSet:
    """The test with what the last stage needs to predict, once it is known to share no picture with training."""
    paired = any("pair" in reads.fields for job in jobs for reads in job.config.reads.values())
    test_sets.check_apart(
        domains, test, [domain for domain in domains.specs if paired or any(domain in j.frames for j in jobs)]
    )
    for job in jobs:
        validation.check_apart(job.val, test)
    if (depth := jobs[-1].config.depth) is None:
        return test
    if depth.kind == "dataset":
        require(test.dataset, "test", ["depth"])
    return replace(test, frames=depth_maps.attach(test.frames, depth, test.dataset.optics))
