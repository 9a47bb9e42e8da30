"""Which saved prediction belongs to which test frame: by its name, or by its place in a list."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from bench.data.dataset import Frame
from bench.data.splits import read_list, stem
from bench.errors import BenchError, some

EIGEN_WITH_ANNOTATIONS = 652
Spelling = Callable[[Frame], str]


def spellings(frames: Sequence[Frame]) -> list[Spelling]:
    """The ways in which programs name a frame's prediction, without its type. The mirrored path is first."""

    def ending(frame: Frame, start: int) -> str:
        return "/".join(stem(frame.name).split("/")[start:])

    depth = max(frame.name.count("/") for frame in frames)
    return [
        *(partial(ending, start=start) for start in range(depth + 1)),
        lambda frame: f"{frame.group}_{ending(frame, -1)}",
        lambda frame: f"{frame.group}/{ending(frame, -1)}",
        lambda frame: stem(frame.name).replace("/", "_"),
        lambda frame: ending(frame, -1),
    ]


def match(
    where: Path, names: Sequence[str], listed: Sequence[Frame], needed: Sequence[Frame], order: Path | None
) -> tuple[dict[str, str], bool]:
    """The file of each needed frame, and whether only the files' numbers tell that."""
    by_stem: dict[str, list[str]] = {}
    for name in names:
        by_stem.setdefault(stem(name.removesuffix(".npz")), []).append(name)
    numbered = _numbered(list(by_stem))
    candidates = [_by_name(by_stem, needed, spelling) for spelling in spellings(needed)]
    whole = [found for found in candidates if len(found) == len(needed)]
    distinct = next((found for found in whole if len(set(found.values())) == len(found)), None)
    if numbered and (order or not distinct):
        found = places(where, len(numbered), listed, needed, order)
        return {frame: _one_of(where, frame, by_stem[numbered[place]]) for frame, place in found.items()}, True
    if distinct:
        return {frame: _one_of(where, frame, by_stem[key]) for frame, key in distinct.items()}, False
    if whole:
        key = Counter(whole[0].values()).most_common(1)[0][0]
        return _with_types(where, by_stem, whole[0], key), False
    best = max(candidates, key=len)
    missing = [frame.name for frame in needed if frame.name not in best]
    namesakes = [own[0] for key, own in by_stem.items() if PurePosixPath(key).name == PurePosixPath(missing[0]).stem]
    hint = f" It has {namesakes[0]}, so it may be the wrong level." if namesakes and not best else ""
    raise BenchError(
        f"{where} lacks predictions for {len(missing)} of {len(needed)} test frames: {some(missing, 3)}.{hint} Save "
        "each under its image's path, as <drive>_<frame>, or under its number in the list, from 0."
    )


def _by_name(by_stem: dict[str, list[str]], frames: Sequence[Frame], spelling: Spelling) -> dict[str, str]:
    """Each frame's key among the files. One that keeps the image's type, as in a.jpg.png, is preferred."""
    found = {}
    for frame in frames:
        plain = spelling(frame)
        if key := next((key for key in (plain + PurePosixPath(frame.name).suffix, plain) if key in by_stem), None):
            found[frame.name] = key
    return found


def _with_types(where: Path, by_stem: dict[str, list[str]], keys: dict[str, str], shared: str) -> dict[str, str]:
    """Frames whose names differ only in their type are told apart by files of just those names."""
    files = {
        frame: frame if frame in by_stem[key] else _one_of(where, frame, by_stem[key]) for frame, key in keys.items()
    }
    if len(set(files.values())) < len(files):
        raise BenchError(
            f"{where / by_stem[shared][0]} could belong to several test images. Save each prediction under its "
            "image's whole path, and keep the image's suffix if only that differs, as in a.jpg.png."
        )
    return files


def _one_of(where: Path, frame: str, names: list[str]) -> str:
    """A picture beside an array is its preview."""
    names = [name for name in names if name.lower().endswith((".npy", ".npz"))] or names
    if len(names) > 1 and frame not in names:
        raise BenchError(f"{where} has several predictions for {frame}: {some(names)}. Keep one.")
    return frame if frame in names else names[0]


def _numbered(stems: Sequence[str]) -> list[str] | None:
    """The names in order, if they differ only in a number that counts from 0 or 1."""
    for digits in re.finditer("[0-9]+", stems[0] if stems else ""):
        before, after = stems[0][: digits.start()], stems[0][digits.end() :]
        pattern = re.compile(rf"{re.escape(before)}([0-9]+){re.escape(after)}")
        numbers = {int(found[1]): name for name in stems if (found := pattern.fullmatch(name))}
        if set(numbers) in (set(range(len(stems))), set(range(1, len(stems) + 1))):
            return [numbers[number] for number in sorted(numbers)]
    return None


def places(
    where: Path, count: int, listed: Sequence[Frame], needed: Sequence[Frame], order: Path | None
) -> dict[str, int]:
    """Each needed frame's place among so many predictions, which follow the user's list or else the test list."""
    if order:
        return _places_in(order, where, count, needed)
    if count not in (len(listed), len(needed)):
        cause = "If it follows another list, give that with --list; else its first axis may not be the frames."
        if count == EIGEN_WITH_ANNOTATIONS:
            cause = f"{count} Eigen frames have improved ground truth, which `--protocol improved` scores."
        raise BenchError(f"{where} holds {count} predictions, and the test list has {len(listed)} frames. {cause}")
    return {frame.name: place for place, frame in enumerate(listed if count == len(listed) else needed)}


def _places_in(order: Path, where: Path, count: int, needed: Sequence[Frame]) -> dict[str, int]:
    lines = {name: place for place, name in enumerate(read_list(order, stem))}
    if len(lines) != count:
        raise BenchError(
            f"{where} holds {count} predictions, and {order} lists {len(lines)} frames. Give its own list."
        )
    candidates = [
        {frame.name: lines[spelling(frame)] for frame in needed if spelling(frame) in lines}
        for spelling in spellings(needed)
    ]
    best = max(candidates, key=lambda found: len(set(found.values())))
    if missing := [frame.name for frame in needed if frame.name not in best]:
        raise BenchError(f"{order} lacks {len(missing)} of the {len(needed)} test frames: {some(missing, 3)}.")
    if len(set(best.values())) < len(best):
        raise BenchError(f"Some lines of {order} could be several test frames. List each by its whole path.")
    return best
