"""From the command's options to a checked test. None of it needs torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.apply.choice import Choice, choose, with_depth
from bench.apply.footage import Footage, Stills, as_filmed, open_footage
from bench.data import video
from bench.errors import BenchError, some
from bench.pipeline.session import Session
from bench.planning import runs
from bench.planning.selection import Selection, split_name
from bench.registry import lookup
from bench.schema.methods import Kind
from bench.stress.labels import read_labels
from bench.stress.labels.boxes import BoxLabels, Size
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
    visibilities: Sequence[float] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    fov: float | None = None
    mask: Path | None = None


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
    _check(options)
    if options.visibilities and options.strengths:  # the strengths are multiples of this one fog
        selection = replace(selection, settings={**selection.settings, "visibility": f"{options.visibilities[0]:g}"})
    translates = selection.task is not None and lookup("task", selection.task, session.registry.tasks).kind == "image"
    control = choose(session, session.registry.defaults.unchanged, Selection(), None, "image")
    translators = _translators(session, selection if translates else replace(selection, task=None), options, control)
    model = _model(session, replace(selection, task=None) if translates else selection, options)
    trained = [model, *translators] if isinstance(model, Choice) else translators
    used = {choice.entry.stages[-1] for choice in trained}
    if unused := [run for run in options.run_ids if run not in used]:
        raise BenchError(f"--run {unused[0]} is not the one run of any method here. `bench runs` lists them.")
    conditions = [_with_strengths(choice, options) for choice in translators]
    _check_optical(translators, options.visibilities)

    if isinstance(model, Choice):
        footage = open_footage(session, spec, model.entry.task, model.entry.preset, options.split)
    else:
        footage = open_footage(session, spec, [*translators, control][0].entry.task, None, options.split)
    footage = as_filmed(footage, options.fov, options.mask)
    leave_out_trained(session, footage, trained, options.split)
    footage.stills = Stills(footage.stills.frames[:: options.every])
    if not footage.stills.frames and not any(movie.tested(options.every) for movie in footage.movies):
        raise BenchError(f"--every {options.every} picks only frames that were trained on. Give a lower number.")
    conditions = [(with_depth(session, choice, footage), strengths) for choice, strengths in conditions]
    root = footage.path if footage.path.is_dir() else footage.path.parent
    labels = options.labels
    boxes = read_labels(labels, root, _sizes(footage, options.every), options.rename) if labels else None
    return StressPlan(footage, model, [(control, [1.0]), *conditions], boxes, options)


def _check(options: StressOptions) -> None:
    if wrong := [metres for metres in options.visibilities if not 0 < metres < math.inf]:
        raise BenchError(f"--visibility {wrong[0]:g} is no distance to see. Give metres above 0, such as 50,100,200.")
    if len(set(options.visibilities)) > 1 and options.strengths:
        raise BenchError("A list of visibilities and --strength both say how dense the fog is. Give one of them.")
    if options.every < 1:
        raise BenchError(f"--every {options.every} picks no frame. Give 1 or more.")
    if options.rename and not options.labels:
        raise BenchError("--rename is for the classes of --labels. Give those too, or leave it out.")


def _check_optical(translators: Sequence[Choice], visibilities: Sequence[float]) -> None:
    """Refuse metres that a translator cannot follow. One visibility may be meant for the optical models among them."""
    others = [choice.name for choice in translators if choice.visibility_m is None]
    if visibilities and (len(others) == len(translators) or (others and len(set(visibilities)) > 1)):
        raise BenchError(
            f"--visibility is for an optical model of fog, such as physical-fog, and the fog of "
            f"{some(others) or 'the control'} has no metres. Test it with --strength."
        )


def _with_strengths(choice: Choice, options: StressOptions) -> tuple[Choice, list[float]]:
    """A translator and its strengths, from the weakest. An optical model's strength is a density."""
    strengths = options.strengths or STRENGTHS
    for strength in strengths:
        choice.check_strength(strength)
    if not options.visibilities or choice.visibility_m is None:
        return choice, sorted(set(strengths))
    own = choice.visibility_m
    asked = replace(choice.selection, settings={"visibility": own, **choice.selection.settings})  # needs metric depth
    if not options.strengths:
        strengths = [own / metres for metres in options.visibilities]
    return replace(choice, selection=asked), sorted(set(strengths))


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
