"""A run, with the depth that it will get on new input. All of it is settled before torch is imported."""

import math
from dataclasses import dataclass, replace

from bench.apply.footage import Footage
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.planning import depth_sources, runs
from bench.planning.selection import Selection
from bench.schema.records import DepthSource, Entry, StageConfig
from bench.scoring import has
from bench.support.console import notice

DENSE = 0.1  # the least share of known pixels; LiDAR has less
REMEDY = f"Add --set depth=SOURCE, where SOURCE is a folder of depth maps (for pictures), {depth_sources.ESTIMATORS}."


@dataclass(frozen=True)
class Choice:
    entry: Entry
    config: StageConfig
    selection: Selection
    depth: DepthSource | None = None

    @property
    def name(self) -> str:
        return ":".join(filter(None, [self.entry.method, self.entry.ablation]))

    @property
    def visibility_m(self) -> float | None:
        """Of an optical model of fog, whose strength is a density."""
        value = None if self.config.reads else self.config.params.get("visibility")
        return float(value) if isinstance(value, int | float) else None

    def check_strength(self, strength: float) -> None:
        if self.visibility_m is not None and not 0 <= strength < math.inf:
            raise BenchError(f"--strength {strength:g} is no density of fog. Give 0 or more.")
        if self.visibility_m is None and not 0 <= strength <= 1:
            raise BenchError(f"--strength {strength:g} is outside what {self.entry.method} has learnt. Give 0 to 1.")


def choose(session: Session, method: str, selection: Selection, run_id: str | None, *tasks: str) -> Choice:
    entry = runs.choose(session, method, selection, run_id, tasks)
    choice = Choice(entry, runs.config_of(session, entry), selection)
    if choice.visibility_m == 0:
        raise BenchError("A visibility of 0 leaves nothing to see. Give metres above 0, such as 100.")
    if not runs.trains_nothing(session, entry.method, entry.task):
        notice(f"Using the run {entry.stages[-1]}: {runs.describe(entry)}.")
    return choice


def with_depth(session: Session, choice: Choice, footage: Footage) -> Choice:
    """The source that the user names, else the run's own where it can serve this input."""
    own, entry, given = choice.config.depth, choice.entry, choice.selection.settings.get("depth")
    if own is None:
        return choice
    if given is not None:
        spec = str(given)
    elif own.estimated or (own.kind == "dataset" and _has_dense_depth(footage)):
        spec = own.spec
    elif runs.trains_nothing(session, entry.method, entry.task):
        spec = depth_sources.DEPTH_ANYTHING
    else:
        raise BenchError(
            f"{entry.label} was trained with depth from '{own.label}', which {footage.path} lacks. {REMEDY}"
        )
    try:
        source = depth_sources.resolve(session.registry, session.store, spec)
    except BenchError as error:
        raise BenchError(f"{error}\n{entry.label} needs depth. {REMEDY}") from error

    if not source.estimated and entry.task != "translation":
        raise BenchError(
            f"depth={spec} would hand true depth to a method for {entry.task}. Name {depth_sources.ESTIMATORS}."
        )
    if (source.kind == "dataset" and not _has_dense_depth(footage)) or (footage.movies and not source.estimated):
        raise BenchError(f"depth={spec} has no dense depth for all of {footage.path}. {REMEDY}")
    if not source.metric and choice.visibility_m is not None and "visibility" in choice.selection.settings:
        raise BenchError(
            f"A visibility in metres needs depth in metres, and {source.label} gives only relative depth. Use "
            "--strength, or name a metric model or a depth run of this store with --set depth=."
        )
    return replace(choice, depth=source)


def _has_dense_depth(footage: Footage) -> bool:
    frames = footage.stills.frames
    complete = bool(frames) and not footage.movies and all(has(frame, ["depth"]) for frame in frames)
    return complete and bool((frames[0].fields["depth"].read() > 0).mean() >= DENSE)
