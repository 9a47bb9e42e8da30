"""From the command's options to a checked test. None of it needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.apply.choice import Choice, choose, with_depth
from bench.apply.footage import Footage, Stills, open_footage
from bench.data import video
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.planning import runs
from bench.planning.selection import Selection, split_name
from bench.registry import lookup
from bench.schema.methods import Kind
from bench.stress.coco import BoxLabels, Size, read_coco
from bench.stress.leakage import leave_out_trained
from bench.support.hub import model_folder

DETECTOR = "facebook/detr-resnet-50"
STRENGTHS = (0.25, 0.5, 0.75, 1.0)
PERCEPTION: tuple[Kind, ...] = ("depth", "classes")


@dataclass(frozen=True)
class StressOptions:
    """The options of `bench stress` of the same names. An empty one takes its default."""

    translators: Sequence[str] = ()
    model: str | None = None
    strengths: Sequence[float] = ()
    run_ids: Sequence[str] = ()
    split: str | None = None
    every: int = 1
    labels: Path | None = None
    full_resolution: bool = False


@dataclass
class StressPlan:
    """What is tested on which frames, under which conditions."""

    footage: Footage
    model: Choice | str
    """A run, or what names a detector or a function."""
    translators: list[tuple[Choice, list[float]]]
    """Each with its strengths. The control is first."""
    boxes: BoxLabels | None
    options: StressOptions


def is_function(spec: str) -> bool:
    return ":" in spec and spec.rpartition(":")[2].replace(".", "_").isidentifier()


def plan_stress(session: Session, selection: Selection, spec: str, options: StressOptions) -> StressPlan:
    """Choose the runs, and the frames of INPUT that none of them was trained on.

    `--preset` and `--seed` pick among all runs, `--task` among those of its kind, and the rest among the translators'.
    """
    translates = selection.task is not None and lookup("task", selection.task, session.registry.tasks).kind == "image"
    control = choose(session, session.registry.defaults.unchanged, Selection(), None, "image")
    translators = _translators(session, selection if translates else replace(selection, task=None), options, control)
    model = _model(session, replace(selection, task=None) if translates else selection, options)
    trained = [model, *translators] if isinstance(model, Choice) else translators
    used = {choice.entry.stages[-1] for choice in trained}
    if unused := [run for run in options.run_ids if run not in used]:
        raise BenchError(f"--run {unused[0]} is not the one run of any method here. `bench runs` lists them.")
    strengths = sorted(set(options.strengths or STRENGTHS))
    for choice in translators:
        for strength in strengths:
            choice.check_strength(strength)

    if isinstance(model, Choice):
        footage = open_footage(session, spec, model.entry.task, model.entry.preset, options.split)
    else:
        footage = open_footage(session, spec, [*translators, control][0].entry.task, None, options.split)
    leave_out_trained(session, footage, trained, options.split)
    footage.stills = Stills(footage.stills.frames[:: options.every])
    if not footage.stills.frames and not any(movie.tested(options.every) for movie in footage.movies):
        raise BenchError(f"--every {options.every} picks only frames that were trained on. Give a lower number.")
    conditions = [(with_depth(session, choice, footage), strengths) for choice in translators]
    boxes = read_coco(options.labels, _sizes(footage, options.every)) if options.labels else None
    return StressPlan(footage, model, [(control, [1.0]), *conditions], boxes, options)


def _sizes(footage: Footage, every: int) -> dict[str, Size]:
    """The width and height of each tested frame, as the model will see it."""
    shapes = {shot.frame.name: shot.photo.shape for shot in footage.stills.shots()}
    for movie in footage.movies:
        names = [video.frame_name(movie.name, index) for index in sorted(movie.tested(every))]
        shapes |= dict.fromkeys(names, video.read_frame(movie.clip.path, 0).shape)
    return {name: (width, height) for name, (height, width, _) in shapes.items()}


def _translators(session: Session, selection: Selection, options: StressOptions, control: Choice) -> list[Choice]:
    """Each named translator's run, once, and without the control."""
    given = options.translators or [session.registry.defaults.stress_translator]
    names = list(dict.fromkeys(":".join(filter(None, split_name(session.registry, name))) for name in given))
    tasks = session.registry.tasks_of("image")
    chosen = [
        choose(session, name, own, runs.id_among(session, name, options.run_ids, tasks), "image")
        for name, own in zip(names, runs.for_each(session, names, selection, tasks), strict=True)
    ]
    return [choice for choice in chosen if choice.name != control.name]


def _model(session: Session, selection: Selection, options: StressOptions) -> Choice | str:
    spec = options.model or DETECTOR
    if is_function(spec) and not _is_ablation(session, spec):
        return spec
    if "/" in spec or Path(spec).is_dir():
        model_folder(spec)  # a detector that cannot be had is named before any work
        return spec
    run_id = runs.id_among(session, spec, options.run_ids, session.registry.tasks_of(*PERCEPTION))
    own = Selection(task=selection.task, preset=selection.preset, seed=selection.seed)
    return choose(session, spec, own, run_id, *PERCEPTION)


def _is_ablation(session: Session, spec: str) -> bool:
    """Whether this is METHOD:ABLATION, which can look like MODULE:NAME."""
    method, _, ablation = spec.partition(":")
    return method in session.registry.methods and ablation in session.registry.methods[method].ablations
