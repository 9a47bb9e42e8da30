"""The root that the code of GASDA and DACL expects: KITTI in `kitti/`, Virtual KITTI in `vkitti/`."""

from pathlib import Path

from bench.data.layouts import kitti_2015, kitti_raw, vkitti
from bench.errors import BenchError

SHAPE = "GASDA/DACL: kitti/ and vkitti/"
PARTS = {"kitti": (kitti_raw.LAYOUT, kitti_2015.LAYOUT), "vkitti": (vkitti.VERSION_1, vkitti.VERSION_2)}
PART_BY_ROLE = {"kitti": "kitti", "kitti-stereo": "kitti", "kitti-semantics": "kitti", "vkitti": "vkitti"}


def part(root: Path, role: str | None) -> Path | None:
    """The subfolder that serves the role, or None if this is no such root."""
    found = [name for name, layouts in PARTS.items() if any(layout.recognise(root / name) for layout in layouts)]
    if not found:
        return None
    # Only Virtual KITTI has a clear and a foggy part.
    wanted = found[0] if role is None else PART_BY_ROLE.get(role, found[-1])
    if wanted not in found:
        raise BenchError(
            f"{root} holds a dataset in {found[0]}/ but none in {wanted}/, which '{role}' would use. "
            f"Add it, or give {root / found[0]} if you mean that one."
        )
    return root / wanted
