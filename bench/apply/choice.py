"""A run, with the depth that it will get on new input. All of it is settled before torch is imported."""

import math
from dataclasses import dataclass, replace

from bench.apply.footage import Footage
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.planning import depth_maps, depth_sources, picker, runs
from bench.planning.depth_sources import DepthUse
from bench.planning.selection import Selection
from bench.schema.data import TYPICAL_FOCAL
from bench.schema.methods import Kind
from bench.schema.records import DepthSource, Entry, StageConfig
from bench.scoring import has
from bench.support.console import notice

TYPICAL_FOV = math.degrees(2 * math.atan(0.5 / TYPICAL_FOCAL))


@dataclass(frozen=True)
class Choice:
    """A chosen run, and the options that chose it."""

    entry: Entry
    config: StageConfig
    selection: Selection
    visibility_m: float | None = None
    """Set for an optical model of fog, whose strength is a density."""
    depth: DepthSource | None = None
    """Where the input's depth comes from, once `with_depth` has settled it."""

    @property
    def name(self) -> str:
        return ":".join(filter(None, [self.entry.method, self.entry.ablation]))

    def check_strength(self, strength: float) -> None:
        if self.visibility_m is not None and not 0 <= strength < math.inf:
            raise BenchError(f"--strength {strength:g} is no density of fog. Give 0 or more.")
        if self.visibility_m is None and not 0 <= strength <= 1:
            raise BenchError(f"--strength {strength:g} is outside what {self.entry.method} has learnt. Give 0 to 1.")


def choose(session: Session, method: str, selection: Selection, run_id: str | None, *kinds: Kind) -> Choice:
    """The method's one run that matches, among those that predict one of `kinds` if any are given."""
    entry = runs.choose(session, method, selection, run_id, session.registry.tasks_of(*kinds))
    config = runs.config_of(session, entry)
    if not runs.trains_nothing(session.registry, entry.method, entry.task):
        notice(f"Using the run {entry.stages[-1]}: {picker.describe(entry)}.")
    if not session.registry.methods[entry.method].optical:
        return Choice(entry, config, selection)
    visibility_m = config.params.get("visibility")
    if not isinstance(visibility_m, int | float) or visibility_m <= 0:
        raise BenchError(f"A visibility of {visibility_m} leaves nothing to see. Give metres above 0, such as 100.")
    return Choice(entry, config, selection, float(visibility_m))


def with_depth(session: Session, choice: Choice, footage: Footage) -> Choice:
    """The choice with its source of depth for this footage."""
    use = DepthUse(str(footage.path), lambda: _has_dense_depth(footage), are_files=not footage.movies)
    source = depth_for(session, choice, use)
    if source and source.focal_y and choice.visibility_m is not None and footage.optics is None:
        notice(f"Distances assume a field of view of {TYPICAL_FOV:.0f} degrees. Give the camera's with --fov.")
    return replace(choice, depth=source)


def depth_for(session: Session, choice: Choice, use: DepthUse) -> DepthSource | None:
    """The source that the user names, else the run's own. None if the run takes no depth."""
    registry, entry, own = session.registry, choice.entry, choice.config.depth
    if own is None:
        return None
    if not own.estimated and runs.trains_nothing(registry, entry.method, entry.task):
        own = None  # it has learnt nothing from those maps, so any source will do
    given = choice.selection.settings.get(runs.depth_key(registry, entry.method, entry.task))
    use = replace(use, adapting=registry.tasks[entry.task].truth is not None, in_metres=choice.visibility_m is not None)
    try:
        source = depth_sources.resolve(registry, session.store, None if given is None else str(given), use, own)
    except BenchError as error:
        raise BenchError(f"{entry.label} needs depth. {error}") from error
    if not source.metric and choice.visibility_m is not None and "visibility" in choice.selection.settings:
        raise BenchError(
            f"A visibility in metres needs depth in metres, and {source.label} gives only relative depth. Use "
            "--strength, or name a metric model or a depth run of this store with --set depth=."
        )
    return source


def _has_dense_depth(footage: Footage) -> bool:
    frames = footage.stills.frames
    complete = bool(frames) and not footage.movies and all(has(frame, ["depth"]) for frame in frames)
    return complete and depth_maps.is_dense(frames[0].fields["depth"].read())
