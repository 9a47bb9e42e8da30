"""Tell from a folder which dataset it holds."""

import re
from pathlib import Path

from bench.data import video
from bench.data.dataset import Dataset
from bench.data.images import SUFFIXES, entries, find_names
from bench.data.layouts import (
    acdc,
    cityscapes,
    domains,
    foggy_driving,
    foggy_zurich,
    folders,
    from_plugins,
    gasda,
    gta5,
    kitti_2015,
    kitti_raw,
    own,
    synthia,
    vkitti,
)
from bench.data.layouts.base import Layout, opened, subfolders
from bench.errors import BenchError, some
from bench.schema.methods import Domain
from bench.support.console import notice_once

PUBLISHED = (
    kitti_raw.LAYOUT,
    kitti_2015.LAYOUT,
    vkitti.VERSION_1,
    vkitti.VERSION_2,
    cityscapes.LAYOUT,
    acdc.LAYOUT,
    foggy_zurich.LAYOUT,
    foggy_driving.LAYOUT,
    gta5.LAYOUT,
    synthia.LAYOUT,
)
LAYOUTS = (*PUBLISHED, domains.LAYOUT, own.LAYOUT)

# Folders whose pictures are not photographs, and folders that only a structured dataset has.
PUBLISHED_MAPS = (
    r"(disp|flow)_(noc|occ)\w*|obj_map|proj_depth|gtFine|gtCoarse|gt_label(Train)?Ids|vkitti_[\d.]+_(depth|scene|flow)(gt)?"
    r"|(vkitti_[\d.]+_)?((class|instance)Segmentation|(for|back)ward(Scene)?Flow)"
)
MAPS = rf"{PUBLISHED_MAPS}|depths?|labels?|semantic(_rgb|_label)?|instance|disparity|gt|masks?|annotations"
STRUCTURE = rf"{MAPS}|image_0[0-3]|image_[23]|Camera_[01]|vkitti_[\d.]+_rgb|\w+Img8bit\w*|rgb_anon|train[AB]"


def open_dataset(path: Path, name: str, part: str | None, side: Domain | None = None) -> Dataset:
    """The dataset at `path`. Where it holds several, `part` or `side` picks one.

    The part is one that the user named, or else the name by which a task or a benchmark knows the dataset.
    """
    root = path.expanduser().resolve()
    if root.is_file() and video.is_video(root):
        return folders.open_videos(root, name, [root.name])
    if not root.is_dir():
        raise BenchError(f"{path} {'is a file' if root.exists() else 'does not exist'}. Give a dataset's folder.")
    if added := from_plugins.open_dataset(root, name, part, side):
        return added
    if not _layouts(root):
        root = gasda.part(root, part, side) or root
    if found := _layouts(root):
        layout = next((layout for layout in found if part in layout.names), found[0])
        if layout is own.LAYOUT:  # any folder may be called `images`, and hold anything
            images = root / own.folders(root)["images"]
            _check_level(images, find_names(images))
        return opened(layout, root, name, part, side)
    files = find_names(root, (*SUFFIXES, *video.SUFFIXES))
    names, clips = [file for file in files if not video.is_video(file)], list(filter(video.is_video, files))
    if clips and not names:
        return folders.open_videos(root, name, clips)
    if clips:
        notice_once(f"{root} is read as a folder of pictures, without {some(clips, 3)}. Give videos their own folder.")
    _check_level(root, names)
    return folders.open_plain(root, name, names)


def holds_dataset(root: Path) -> bool:
    """Whether a folder is more than a tree of footage: a publisher's or a plugin's dataset, or one that has maps."""
    root = gasda.part(root, None) or root
    layouts = LAYOUTS if subfolders(root, f"(?i){MAPS}") else PUBLISHED
    known = any(layout.recognise(root) for layout in layouts)
    return known or from_plugins.open_dataset(root, root.name, None, None) is not None


def _layouts(root: Path) -> list[Layout]:
    return [layout for layout in LAYOUTS if layout.recognise(root)]


def _check_level(root: Path, names: list[str]) -> None:
    """Refuse as a plain folder whatever is part of a dataset or holds one: its maps would pass for photographs."""
    inner = list(dict.fromkeys(name.rpartition("/")[0] for name in names if "/" in name))
    for parent in root.parents:
        steps = root.relative_to(parent).parts
        for layout in LAYOUTS:
            if not (re.fullmatch(layout.folders, steps[0], re.IGNORECASE) and layout.recognise(parent)):
                continue
            published = layout in PUBLISHED
            if (published and (inner or not names)) or any(re.fullmatch(MAPS, step, re.IGNORECASE) for step in steps):
                raise _refusal(root, f"is a part of the dataset ({layout.title}) in {parent}. Give that folder")
            if published:
                notice_once(f"{root} is read as a plain folder of pictures. For all of {layout.title}, give {parent}.")
                return

    if maps := [part for part in root.parts if re.fullmatch(PUBLISHED_MAPS, part)]:
        raise _refusal(
            root, f"holds the maps of {maps[0]}, not photographs. Unpack the pictures too, and give the root"
        )
    below = sorted({above for folder in inner for above in (Path(folder), *Path(folder).parents[:-1])})
    structure = [folder for folder in below if _is_structure(root, folder)]
    if structure:
        around = dict.fromkeys(above for folder in structure for above in folder.parents[:-1])
        if datasets := [f"{root / above} ({found[0].title})" for above in around if (found := _layouts(root / above))]:
            raise _refusal(root, f"is above a dataset's root. Give {some(datasets)}")
        raise _refusal(root, f"is neither a whole dataset nor plain photographs, since it holds {structure[0]}/")
    if not names:
        raise _refusal(root, "holds no pictures")


def _is_structure(root: Path, folder: Path) -> bool:
    if folder.name == "images":
        return any((root / folder.parent / part).exists() for part in (*own.MIRRORS, "train.txt", "test.txt"))
    if folder.name == "rgb":
        return vkitti.recognise_1(root / folder.parent)
    return bool(re.fullmatch(STRUCTURE, folder.name, re.IGNORECASE))


def _refusal(root: Path, fault: str) -> BenchError:
    found = sorted(entry.name + "/" * entry.is_dir() for entry in entries(root))
    shapes = [f"{layout.title}: {layout.shape}" for layout in (*LAYOUTS, *from_plugins.layouts().values())]
    shapes += [gasda.SHAPE, f"{folders.PLAIN_TITLE}: only photographs ({', '.join(SUFFIXES)}), at any depth"]
    shapes.append(f"{folders.VIDEO_TITLE}: one video, or a folder of only videos ({', '.join(video.SUFFIXES)})")
    return BenchError("\n  ".join([f"{root} {fault}.\nFound: {some(found, 8) or 'nothing'}.\nAccepted:", *shapes]))
