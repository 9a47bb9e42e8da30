"""`bench predict`: depth or labels in the files that `bench score` reads, with colour previews."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.apply import outputs
from bench.apply.choice import Choice, with_depth
from bench.apply.footage import Footage, Movie, Stills
from bench.apply.threads import overlapped
from bench.data.colours import paint
from bench.data.labels import CITYSCAPES_IDS
from bench.data.splits import stem
from bench.data.video import frame_name, is_video
from bench.errors import BenchError, some
from bench.pipeline.session import Session
from bench.registry import Registry
from bench.schema.data import Classes, positions
from bench.support.console import notice, track

if TYPE_CHECKING:
    from bench.apply.runner import Outcome

UNITS_PER_METRE = 256  # KITTI's coding, in which 0 means unknown


def predict(
    session: Session,
    choice: Choice,
    footage: Footage,
    output: Path,
    file_format: str | None = None,
    previews: bool = True,
    full_resolution: bool = False,
    existing: outputs.Existing = "refuse",
    ids: np.ndarray | None = None,
) -> None:
    """Write a png or npy file for each picture and frame. `ids` holds the value to write for each class."""
    suffixes = [f".{file_format}"] if file_format else [".png", ".npy"]
    single = None if footage.movies else outputs.named_file(footage, output, suffixes)
    if footage.movies and (output.is_file() or is_video(output)):
        raise BenchError(f"A video's predictions are one file a frame, so {output} cannot hold them. Give a folder.")
    stems = Counter(stem(frame.name).casefold() for frame in footage.stills.frames)

    def file(name: str) -> Path:
        """A frame's output. Pictures that differ only in their type keep it, as in a.jpg.png."""
        base = Path(name).with_suffix("") if stems[stem(name).casefold()] == 1 else name
        return single or output / f"{base}{suffixes[0]}"

    names = [frame.name for frame in footage.stills.frames]
    names += [frame_name(movie.name, index) for movie in footage.movies for index in range(len(movie))]
    files = [file(name) for name in names]
    kept = outputs.check(footage, output, files + [_preview(path) for path in files if previews], existing)
    choice = with_depth(session, choice, footage)
    kind = session.registry.tasks[choice.entry.task].kind

    from bench.apply.runner import Runner

    def save(outcome: "Outcome") -> None:
        if (path := file(outcome.shot.frame.name)) in kept:
            return
        values = outcome.finish()
        if previews and _preview(path) not in kept:
            outputs.save(paint(values, kind, choice.config.classes), _preview(path))
        if ids is not None:
            values = ids[values]
        if kind == "depth" and path.suffix.lower() == ".png":
            values = _coded(values)
        outputs.save(values, path)

    runner = Runner(session, choice, footage, full_resolution)
    sequences: list[Stills | Movie] = [
        Stills([frame for frame in footage.stills.frames if file(frame.name) not in kept])
    ]
    for sequence in sequences + footage.movies:
        for _ in track(overlapped(save, runner.run(sequence)), "Predicting", len(sequence)):
            pass
    notice(f"Wrote {sum(path not in kept for path in files):,} of {len(files):,} predictions: {single or output}")


def label_ids(registry: Registry, classes: Classes, scheme: str) -> np.ndarray:
    """The id of each class, by its name, among Cityscapes' label ids or its train ids."""
    names = CITYSCAPES_IDS if scheme == "cityscapes" else dict(enumerate(registry.class_set("cityscapes")))
    places = positions(classes, list(names.values()))
    if lacking := [name for name, place in zip(classes, places, strict=True) if place is None]:
        raise BenchError(
            f"--ids {scheme} has no id for {some(lacking)}, which this run predicts. Leave --ids out, or train on "
            f"classes that are among these: {', '.join(names.values())}."
        )
    return np.array(list(names), np.uint8)[np.array(places)]


def _preview(path: Path) -> Path:
    return path.with_suffix(".preview.jpg")


def _coded(depth_m: np.ndarray) -> np.ndarray:
    return np.rint(depth_m * UNITS_PER_METRE).clip(1, 2**16 - 1).astype(np.uint16)
