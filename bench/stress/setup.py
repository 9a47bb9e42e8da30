"""From the command's options to a checked test. None of it needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.apply.choice import Choice, choose, with_depth
from bench.apply.footage import Footage, Stills, open_footage
from bench.errors import BenchError, unknown
from bench.pipeline.session import Session
from bench.planning.selection import Selection, split_name, task_of
from bench.registry import settings
from bench.stress.leakage import leave_out_trained
from bench.support.hub import model_folder

CONTROL = "identity"
DETECTOR = "facebook/detr-resnet-50"


@dataclass
class Setup:
    footage: Footage
    model: Choice | str
    """A run, or what names a detector or a function."""
    translators: list[tuple[Choice, list[float]]]
    """Each with its strengths. The control is first."""


def is_function(spec: str) -> bool:
    return ":" in spec and spec.rpartition(":")[2].replace(".", "_").isidentifier()


def set_up(
    session: Session,
    spec: str,
    translators: Sequence[str],
    model: str,
    strengths: Sequence[float],
    selection: Selection,
    run_ids: Sequence[str],
    split: str | None,
    every: int,
) -> Setup:
    """`--task` picks among the model's runs, `--preset` and `--seed` among all, and the rest among the translators'."""
    unused = set(run_ids)

    def run_of(name: str, tasks: Sequence[str]) -> str | None:
        method, ablation = split_name(session.registry, name)
        entries = (entry for entry in session.store.entries() if entry.method == method and entry.task in tasks)
        own = {entry.stages[-1] for entry in entries if ablation in ("", entry.ablation)}
        given = next((run for run in run_ids if run in own), None)
        unused.discard(given or "")
        return given

    spelt = (":".join(filter(None, split_name(session.registry, name))) for name in [CONTROL, *translators])
    names = list(dict.fromkeys(spelt))
    chosen = [
        choose(session, name, own, run_of(name, ["translation"]), "translation")
        for name, own in _selections(session, names, selection).items()
    ]
    subject: Choice | str = model
    if not is_function(model) and _is_detector(model):
        model_folder(model)
    elif not is_function(model):
        name, tasks = session.registry.method_name(model), ["depth", "segmentation"]
        own = Selection(task=selection.task, preset=selection.preset, seed=selection.seed)
        subject = choose(session, name, own, run_of(name, tasks), *tasks)
    if unused:
        raise BenchError(f"--run {min(unused)} is not the one run of any method here. `bench runs` lists them.")

    if isinstance(subject, str):
        footage = open_footage(session, spec, "translation", None, split)
        leave_out_trained(session, footage, chosen, split)
    else:
        footage = open_footage(session, spec, subject.entry.task, subject.entry.preset, split)
        leave_out_trained(session, footage, [subject, *chosen], split)
    footage.stills = Stills(footage.stills.frames[::every])
    if not footage.stills.frames and not any(movie.tested(every) for movie in footage.movies):
        raise BenchError(f"--every {every} picks only frames that were trained on. Give a lower number.")
    for choice in chosen[1:]:
        for strength in strengths:
            choice.check_strength(strength)
    steps = [[1.0], *[sorted(set(strengths))] * (len(chosen) - 1)]
    return Setup(
        footage, subject, [(with_depth(session, one, footage), own) for one, own in zip(chosen, steps, strict=True)]
    )


def _is_detector(spec: str) -> bool:
    return "/" in spec or Path(spec).is_dir()


def _selections(session: Session, names: Sequence[str], selection: Selection) -> dict[str, Selection]:
    """A setting or an ablation goes to the translators that have it, and must reach at least one."""
    methods = {name: name.partition(":")[0] for name in names[1:]}
    task_of(session.registry, [CONTROL, *methods.values()], "translation")
    keys = {name: settings.settable(session.registry.graph(method, "translation")) for name, method in methods.items()}
    known = {"depth", *(key for own in keys.values() for key in own)}
    for key in selection.settings.keys() - known:
        raise settings.unknown_setting(key, known)
    ablations = {name: session.registry.methods[method].ablations for name, method in methods.items()}
    if selection.ablation and not any(ablations.values()):
        raise unknown("ablation", selection.ablation, [])
    return {CONTROL: Selection()} | {
        name: replace(
            selection,
            task=None,
            ablation=selection.ablation if ablations[name] else None,
            settings={key: value for key, value in selection.settings.items() if key in own or key == "depth"},
        )
        for name, own in keys.items()
    }
