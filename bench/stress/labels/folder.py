"""A folder with a label file for each frame: which file is whose, and which format they have."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from bench.data import images, video
from bench.errors import BenchError, some
from bench.stress.labels.boxes import BoxLabels, Size, composed, rows
from bench.stress.labels.kitti import is_kitti, read_kitti
from bench.stress.labels.voc import read_voc
from bench.stress.labels.yolo import read_yolo
from bench.support.console import notice

SUFFIXES = (".xml", ".txt")


def read_folder(folder: Path, root: Path, sizes: Mapping[str, Size]) -> BoxLabels:
    """The boxes of the frames below `root`. Of XML and text files, those are read that cover more frames."""
    listed = [folder / name for name in images.find_names(folder, SUFFIXES)]
    stems = {_stem(Path(name).name) for name in sizes}
    kinds = [[file for file in listed if file.suffix.lower() == suffix] for suffix in SUFFIXES]
    files = _files_of(root, sizes, max(kinds, key=lambda own: len(stems & {_stem(file.stem) for file in own})))
    if not files:
        raise BenchError(
            f"{folder} has no .xml or .txt file with the name of a tested frame, such as {Path(next(iter(sizes))).name}"
            f". It has {some([file.name for file in listed], 3) or 'none'}. For COCO, give the .json file itself."
        )
    labels = _read(folder, files, sizes)
    if missing := [name for name in sizes if name not in labels.boxes]:
        raise BenchError(
            f"{folder} has no {labels.format} file for {len(missing):,} of {len(sizes):,} frames: {some(missing, 3)}. "
            "Add an empty file for a frame that shows no object, or leave the frame out."
        )
    notice(f"Read {sum(map(len, labels.boxes.values())):,} boxes from {len(files):,} {labels.format} files.")
    return labels


def _read(folder: Path, files: Mapping[str, Path], sizes: Mapping[str, Size]) -> BoxLabels:
    if next(iter(files.values())).suffix.lower() == ".xml":
        return read_voc(folder, files, sizes)
    lines = [words for file in files.values() for _, words in rows(file)]
    return read_yolo(folder, files, sizes) if lines and not any(map(is_kitti, lines)) else read_kitti(folder, files)


def _stem(name: str) -> str:
    """What a picture's or video's name has in common with its labels'. CVAT calls a video's frames `frame_000010`."""
    name = composed(name).casefold()
    stem = name.rpartition(".")[0] if name.endswith((*images.SUFFIXES, *video.SUFFIXES)) else name
    return re.sub(r"^frame_(?=\d{6}$)", "", stem)


def _files_of(root: Path, names: Iterable[str], listed: Iterable[Path]) -> dict[str, Path]:
    """Each frame's file, if it has one.

    A folder of pictures takes its files from the folders whose paths are most like its own. So images/val/1.jpg never
    gets labels/train/1.txt, even if labels/val/ has no such file.
    """
    by_stem, by_folder = defaultdict(list), defaultdict(list)
    for file in listed:
        by_stem[_stem(file.stem)].append(file)
    for name in names:
        by_folder[(root / name).parent].append(name)
    steps = cache(lambda folder: Counter(map(_stem, folder.absolute().parts)))
    owners: dict[Path, str] = {}
    for folder, own in by_folder.items():
        named = {name: by_stem[_stem(Path(name).name)] for name in own}
        places = {file.parent for files in named.values() for file in files}
        likeness = {place: (steps(place) & steps(folder)).total() for place in places}
        best = max(likeness.values(), default=0)
        for name, files in named.items():
            likely = [file for file in files if likeness[file.parent] == best]
            if len(likely) > 1:
                raise BenchError(f"{name} has several label files: {some(likely, 3)}. Give --labels one's folder.")
            if likely and owners.setdefault(likely[0], name) != name:
                raise BenchError(
                    f"{likely[0]} could be the labels of {owners[likely[0]]} or of {name}. Give each frame a file of "
                    "its own, in folders that are named as the pictures' are."
                )
    return {name: file for file, name in owners.items()}
