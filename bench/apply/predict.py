"""`bench predict`: depth or labels in the files that `bench score` reads, with colour previews."""

from collections import Counter, deque
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.apply import outputs
from bench.apply.choice import Choice, with_depth
from bench.apply.footage import Footage, Movie, Stills
from bench.apply.threads import overlapped
from bench.data.colours import paint
from bench.data.splits import stem
from bench.data.video import frame_name, is_video
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.support.console import notice, track

if TYPE_CHECKING:
    from bench.apply.runner import Outcome

UNITS_PER_METRE = 256  # KITTI's coding, in which 0 means unknown


def predict(
    session: Session,
    choice: Choice,
    footage: Footage,
    output: Path,
    kind: str | None = None,
    previews: bool = True,
    full_resolution: bool = False,
    existing: str = "refuse",
) -> None:
    """`kind` is png or npy."""
    single = None if footage.movies else outputs.named_file(footage, output, [f".{kind}"] if kind else [".png", ".npy"])
    if footage.movies and (output.is_file() or is_video(output)):
        raise BenchError(f"A video's predictions are one file a frame, so {output} cannot hold them. Give a folder.")
    stems = Counter(stem(frame.name).casefold() for frame in footage.stills.frames)

    def file(name: str) -> Path:
        """Pictures that differ only in their type keep it, as in a.jpg.png."""
        base = Path(name).with_suffix("") if stems[stem(name).casefold()] == 1 else name
        return single or output / f"{base}.{kind or 'png'}"

    names = [frame.name for frame in footage.stills.frames]
    names += [frame_name(movie.name, index) for movie in footage.movies for index in range(len(movie))]
    files = [file(name) for name in names]
    kept = outputs.check(footage, output, files + [_preview(path) for path in files if previews], existing)
    choice = with_depth(session, choice, footage)

    from bench.apply.runner import Runner

    def save(outcome: "Outcome") -> None:
        if (path := file(outcome.shot.frame.name)) in kept:
            return
        values = outcome.finish()
        if previews and _preview(path) not in kept:
            outputs.save(
                paint(values, session.registry.tasks[choice.entry.task].kind, choice.config.classes), _preview(path)
            )
        outputs.save(_coded(values) if values.dtype.kind == "f" and path.suffix.lower() == ".png" else values, path)

    runner = Runner(session, choice, full_resolution)
    reels: list[Stills | Movie] = [Stills([frame for frame in footage.stills.frames if file(frame.name) not in kept])]
    for reel in reels + footage.movies:
        deque(track(overlapped(save, runner.run(reel)), "Predicting", len(reel)), 0)
    notice(f"Wrote {sum(path not in kept for path in files):,} of {len(files):,} predictions: {single or output}")


def _preview(path: Path) -> Path:
    return path.with_suffix(".preview.jpg")


def _coded(depth_m: np.ndarray) -> np.ndarray:
    return np.rint(depth_m * UNITS_PER_METRE).clip(1, 2**16 - 1).astype(np.uint16)
