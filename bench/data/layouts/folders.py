"""Folders of pictures and nothing else (a plain one, or CycleGAN's trainA and trainB), and videos."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from bench.data import video
from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import find_names, read_photo
from bench.data.layouts.base import Layout, subfolders
from bench.data.splits import listed, stem, unlisted

PLAIN_TITLE = "image folder"
VIDEO_TITLE = "video"
GAP_SECONDS = 2


def open_plain(root: Path, name: str, pictures: list[str]) -> Dataset:
    def list_frames(split: Split) -> list[Frame]:
        return _frames(root, _choose(root, split, pictures, lambda: unlisted(pictures, split)))

    return Dataset(name, PLAIN_TITLE, root, list_frames)


def open_videos(root: Path, name: str, clips: list[str]) -> Dataset:
    """`root` is a folder of clips, which are split as pictures are, or one video, which is split by time."""
    folder, probe = root.parent if root.is_file() else root, cache(video.probe)

    def frames(clip: str, indices: range) -> list[Frame]:
        files = (folder / clip,)
        return [
            Frame(video.frame_name(clip, i), {"image": Field(video.read_frame, files, (i,))}, clip) for i in indices
        ]

    def list_frames(split: Split) -> list[Frame]:
        if len(clips) == 1:
            return frames(clips[0], _by_time(probe(folder / clips[0]), split))
        chosen = _choose(root, split, clips, lambda: unlisted(clips, split))
        return [frame for clip in chosen for frame in frames(clip, range(probe(folder / clip).frames))]

    return Dataset(name, VIDEO_TITLE, root, list_frames)


def _by_time(clip: video.Clip, split: Split) -> range:
    """The last tenth is for testing. The seconds before it are for neither, though never more than a quarter."""
    start = clip.frames - max(clip.frames // 10, 1)
    gap = max(min(round(GAP_SECONDS * clip.rate), clip.frames // 4), 1)
    return range(start, clip.frames) if split == "test" else range(start - gap)


def recognise_domains(root: Path) -> bool:
    return len(subfolders(root, "train[AB]")) == 2


def open_domains(root: Path, name: str, part: str | None) -> Dataset:
    side, other = ("B", "A") if part == "B" else ("A", "B")
    train, test = ([f"{top}/{found}" for found in find_names(root / top)] for top in (f"train{side}", f"test{side}"))

    def by_folder(split: Split) -> list[str]:
        if test:
            return test if split == "test" else train
        # Chosen by the names inside the folder, so that both domains hold out the same ones.
        return [f"train{side}/{found}" for found in unlisted([path.partition("/")[2] for path in train], split)]

    def list_frames(split: Split) -> list[Frame]:
        chosen = _choose(root, split, train + test, lambda: by_folder(split))
        return _frames(root, [path for path in chosen if not path.startswith((f"train{other}/", f"test{other}/"))])

    return Dataset(name, f"{DOMAINS.title} ({side})", root, list_frames, parts=("A", "B"))


def _choose(root: Path, split: Split, pictures: list[str], without_lists: Callable[[], list[str]]) -> list[str]:
    known, by_stem = set(pictures), {stem(picture): picture for picture in pictures}
    chosen = listed(root, split, pictures, lambda line: line if line in known else by_stem.get(stem(line), line), known)
    return without_lists() if chosen is None else chosen


def _frames(root: Path, pictures: list[str]) -> list[Frame]:
    return [Frame(picture, {"image": Field(read_photo, (root / picture,))}) for picture in pictures]


DOMAINS = Layout(
    "trainA/trainB",
    "trainA/ and trainB/",
    "(train|test)[AB]",
    recognise_domains,
    open_domains,
    sides={"source": "A", "target": "B"},
)
