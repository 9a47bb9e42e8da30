"""The root that the code of GASDA and DACL expects: KITTI in `kitti/`, Virtual KITTI in `vkitti/`."""

from pathlib import Path

from bench.data.layouts import kitti_2015, kitti_raw, vkitti
from bench.errors import BenchError
from bench.schema.methods import Domain

SHAPE = "GASDA/DACL: kitti/ and vkitti/"
FOLDERS = {"kitti": (kitti_raw.LAYOUT, kitti_2015.LAYOUT), "vkitti": (vkitti.VERSION_1, vkitti.VERSION_2)}


def part(root: Path, wanted: str | None, side: Domain | None = None) -> Path | None:
    """The subfolder that holds the wanted dataset or part, or else serves the side. None if this is no such root."""
    found = [folder for folder, layouts in FOLDERS.items() if any(one.recognise(root / folder) for one in layouts)]
    if not found:
        return None
    synthetic = wanted in vkitti.VARIATIONS or side == "source"
    named = (folder for folder, layouts in FOLDERS.items() if any(wanted in layout.names for layout in layouts))
    folder = next(named, found[-1] if synthetic else found[0])
    if folder not in found:
        raise BenchError(
            f"{root} holds a dataset in {found[0]}/ but none in {folder}/, which '{wanted}' would use. "
            f"Add it, or give {root / found[0]} if you mean that one."
        )
    return root / folder
