"""Folders of pictures and nothing else, and videos."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from bench.data import video
from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import read_photo
from bench.data.splits import by_folder, by_time, held_out, listed, stem, take, unlisted

PLAIN_TITLE = "image folder"
VIDEO_TITLE = "video"
GAP_SECONDS = 2


def open_plain(root: Path, name: str, pictures: list[str]) -> Dataset:
    files = {picture: root / picture for picture in pictures}

    def list_frames(split: Split) -> list[Frame]:
        return photo_frames(root, choose(root, split, pictures, lambda: unlisted(files, split)))

    return Dataset(name, PLAIN_TITLE, root, list_frames, picture_folders=("",))


def open_videos(root: Path, name: str, clips: list[str]) -> Dataset:
    """`root` is a folder of clips, which are split as pictures are, or one video, which is split by time."""
    folder, probe = root.parent if root.is_file() else root, cache(video.probe)

    def frames(clip: str, indices: range) -> list[Frame]:
        field = probe(folder / clip).field
        return [Frame(video.frame_name(clip, index), {"image": field(index)}, clip) for index in indices]

    def whole_clips(split: Split) -> list[str]:
        return by_folder(clips, split) or take(clips, split, held_out(clips))

    def list_frames(split: Split) -> list[Frame]:
        if len(clips) == 1:
            only = probe(folder / clips[0])
            return frames(clips[0], by_time(only.frames, round(GAP_SECONDS * only.rate), split))
        chosen = choose(root, split, clips, lambda: whole_clips(split))
        return [frame for clip in chosen for frame in frames(clip, range(probe(folder / clip).frames))]

    return Dataset(name, VIDEO_TITLE, root, list_frames, picture_folders=("",))


def choose(root: Path, split: Split, pictures: list[str], without_lists: Callable[[], list[str]]) -> list[str]:
    """The split's pictures by the root's lists, in which a file type may be wrong, or else by the given rule."""
    known, by_stem = set(pictures), {stem(picture): picture for picture in pictures}
    chosen = listed(root, split, pictures, lambda line: line if line in known else by_stem.get(stem(line), line), known)
    return without_lists() if chosen is None else chosen


def photo_frames(root: Path, pictures: list[str]) -> list[Frame]:
    return [Frame(picture, {"image": Field(read_photo, (root / picture,))}) for picture in pictures]
