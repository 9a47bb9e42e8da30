"""`bench translate`: pictures and videos, each to one of the same size and name."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from bench.apply import outputs
from bench.apply.choice import Choice, with_depth
from bench.apply.footage import Footage, Movie, Stills
from bench.apply.threads import overlapped
from bench.data import images, video
from bench.pipeline.session import Session
from bench.support.console import notice, track

if TYPE_CHECKING:
    import numpy as np
    from av import VideoFrame

    from bench.apply.runner import Outcome, Runner


def translate(
    session: Session,
    choice: Choice,
    footage: Footage,
    output: Path,
    strength: float = 1,
    full_resolution: bool = False,
    existing: outputs.Existing = "refuse",
) -> None:
    """Write the translation of each picture and video to OUTPUT."""
    choice.check_strength(strength)
    single = outputs.named_file(footage, output, video.SUFFIXES if footage.movies else images.SUFFIXES)
    names = [frame.name for frame in footage.stills.frames] + [movie.name for movie in footage.movies]
    files = {name: single or output / name for name in names}
    kept = outputs.check(footage, output, files.values(), existing)
    choice = with_depth(session, choice, footage)

    from bench.apply.runner import Runner

    runner = Runner(session, choice, footage, full_resolution)
    stills = Stills([frame for frame in footage.stills.frames if files[frame.name] not in kept])

    def save(outcome: "Outcome") -> None:
        outputs.save(outcome.finish(strength), files[outcome.shot.frame.name])

    for _ in track(overlapped(save, runner.run(stills)), "Translating", len(stills)):
        pass
    for movie in footage.movies:
        if files[movie.name] not in kept:
            _translate_movie(runner, movie, files[movie.name], strength)
    notice(f"Wrote {len(files) - len(kept):,} of {len(files):,} files: {single or output}")


def _translate_movie(runner: "Runner", movie: Movie, path: Path, strength: float) -> None:
    from bench.apply.encode import writing

    def finish(outcome: "Outcome") -> "tuple[np.ndarray, VideoFrame]":
        assert outcome.shot.stored
        return outcome.finish(strength), outcome.shot.stored

    with writing(movie.clip, path) as write:
        frames = overlapped(finish, runner.run(movie))
        # Closed first, so that no thread still writes when the file is closed.
        with closing(overlapped(lambda frame: write(*frame), frames, 1)) as written:
            for _ in track(written, movie.name, len(movie)):
                pass
