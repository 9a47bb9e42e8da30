"""The files in a dataset's folders of pictures that are not read, counted by kind."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath

from bench.data import video
from bench.data.dataset import Dataset, Split
from bench.data.images import SUFFIXES, natural, walk
from bench.data.splits import SPLITS, list_file
from bench.errors import some

READ = (*SUFFIXES, *video.SUFFIXES)
SIDECARS = (".txt", ".md", ".json", ".xml", ".csv", ".yaml", ".yml", ".xmp", ".aae", ".ini", ".db", ".log", ".pdf")
SHOWN = 5


@dataclass
class LeftOut:
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def left_out(dataset: Dataset) -> LeftOut:
    """A link that leads nowhere is a fault, since the split would change once its drive is mounted."""
    unread = {name: path for name, path in _files(dataset) if not name.lower().endswith((*READ, *SIDECARS))}
    links = [name for name, path in unread.items() if not os.path.exists(path)]
    others = [name for name in unread.keys() - links if not name.upper().endswith(("LICENSE", "README"))]
    found = LeftOut()
    if links:
        targets = [f"{name} -> {(dataset.root / name).readlink()}" for name in sorted(links, key=natural)]
        lines = found.notes if all(list_file(dataset.root, split) for split in SPLITS) else found.faults
        lines.append(f"Links that lead nowhere ({len(links):,}): {some(targets, SHOWN)}. Mount or remove them.")
    if others:
        types = Counter(PurePath(name).suffix.lower() or "without a type" for name in sorted(others))
        counts = [f"{count:,} {suffix}" for suffix, count in types.most_common()]
        found.notes.append(
            f"Files of types that are not read ({some(counts, SHOWN)}): {some(sorted(others, key=natural), 3)}. "
            "Convert any photos among them to JPEG or PNG."
        )
    return found


def _files(dataset: Dataset) -> Iterator[tuple[str, str]]:
    """Each file's name below the root, and its whole path."""
    for folder in dataset.picture_folders:
        for name, entry in walk(dataset.root / folder, f"{folder}/" if folder else ""):
            yield name, entry.path


def unused_pictures(dataset: Dataset) -> list[str]:
    """A note on the pictures and videos that neither split has. A publisher's folders hold more on purpose."""
    if dataset.published_as or not dataset.picture_folders:
        return []
    splits: list[Split] = [*SPLITS, "val"]
    used = {str(frame.fields["image"].files[0]) for split in splits for frame in dataset.frames(split)}
    unused = [name for name, path in _files(dataset) if name.lower().endswith(READ) and path not in used]
    if not unused:
        return []
    return [f"Pictures in neither split ({len(unused):,}): {some(sorted(unused, key=natural), SHOWN)}."]
