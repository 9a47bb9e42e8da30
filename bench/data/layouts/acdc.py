"""ACDC (Sakaridis et al., 2021). `val` is the test split, because the labels of `test` are withheld.

A frame's key is `<condition>/<split>/<recording>/<shot>`, or `<split>/<shot>` in DAFormer's flattened copy. Its clear
reference has the same key. That shows the same place but is not pixel-aligned, so the two are no twins.
"""

import re
from pathlib import Path

from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import read_photo
from bench.data.labels import class_set
from bench.data.layouts.base import FOG, Layout, Listing, subfolders
from bench.data.layouts.cityscapes import SPLIT_FOLDERS, label_field
from bench.data.splits import listed
from bench.errors import BenchError

CONDITIONS = ("fog", "night", "rain", "snow")
LABELLED = "clear-labelled"  # half of the references have labels
PARTS = {
    **{condition: (condition,) for condition in CONDITIONS},
    **dict.fromkeys(FOG, ("fog",)),
    **{f"{condition}-ref": (condition,) for condition in CONDITIONS},
    "clear": CONDITIONS,
    LABELLED: CONDITIONS,
}
"""The conditions of each part."""
SHOT = r"[^/]+_frame_\d+"
LISTED = re.compile(rf"(?:rgb_anon/)?(\w+/)?(train|val|test)(?:_ref)?(/[^/]+)?(/{SHOT})_rgb(?:_ref)?_anon(?:\.\w+)?")


def recognise(root: Path) -> bool:
    flattened = (Listing(root).stems(f"rgb_anon/{folder}", f"{SHOT}_rgb_anon") for folder in SPLIT_FOLDERS.values())
    return bool(_parts(root)) or any(flattened)


def _ref(part: str | None) -> str:
    """What a part of clear references adds to the names of folders and files."""
    return "_ref" if part in PARTS and part not in (*CONDITIONS, *FOG) else ""


def _conditions(root: Path, part: str | None) -> list[str]:
    """Those of the part that the root holds."""
    splits = f"(train|val){_ref(part)}"
    return [name for name in PARTS.get(part or "", CONDITIONS) if subfolders(root / "rgb_anon" / name, splits)]


def _parts(root: Path) -> tuple[str, ...]:
    labelled = any(subfolders(root / "gt" / condition, "(train|val)_ref") for condition in CONDITIONS)
    return tuple(part for part in PARTS if _conditions(root, part) and (labelled or part != LABELLED))


def open_acdc(root: Path, name: str, part: str | None) -> Dataset:
    listing, classes, parts = Listing(root), class_set("cityscapes"), _parts(root)
    if parts and part in PARTS and part not in parts:
        raise BenchError(f"ACDC in {root} lacks the part '{part}'. Unpack it there, or choose {', '.join(parts)}.")
    ref, conditions = _ref(part) if parts else "", _conditions(root, part)
    has_labels = (root / "gt").is_dir() and (not ref or part == LABELLED)

    def folder(key: str) -> str:
        return re.sub(r"(?<=/)(train|val|test)(?=/)", rf"\1{ref}", key).rpartition("/")[0]

    def label(key: str) -> Field:
        return label_field(listing, f"gt/{folder(key)}", f"{_shot(key)}_gt{ref}", classes)

    def frame(key: str) -> Frame:
        image = listing.find(f"rgb_anon/{folder(key)}", f"{_shot(key)}_rgb{ref}_anon.png")
        fields = {"image": Field(read_photo, (image,))}
        if has_labels:
            fields["label"] = label(key)
        return Frame(f"rgb_anon/{folder(key)}/{image.name}", fields, group=_shot(key).partition("_frame_")[0])

    def published(split: Split) -> list[str]:
        """In the order of their names, which is the same in both forms."""
        places = [] if parts else [SPLIT_FOLDERS[split]]
        for above in (f"{condition}/{SPLIT_FOLDERS[split]}" for condition in conditions):
            places += [f"{above}/{recording}" for recording in subfolders(root / f"rgb_anon/{above}{ref}")]
        keys = [
            f"{place}/{picture.removesuffix(f'_rgb{ref}_anon')}"
            for place in places
            for picture in listing.stems(f"rgb_anon/{folder(f'{place}/')}", f"{SHOT}_rgb{ref}_anon")
        ]
        return sorted(keys, key=_shot)

    def list_frames(split: Split) -> list[Frame]:
        keys = listed(root, split, published("train") + published("test"), _identify)
        if keys is None:
            keys = published(split) if split != "val" else []
        if part in parts:
            keys = [key for key in keys if key.partition("/")[0] in conditions]
        if part == LABELLED:
            keys = [key for key in keys if label(key).files[0].is_file()]
        return [frame(key) for key in keys]

    shown = part if ref else ", ".join(conditions)
    only = conditions[0] if len(conditions) == 1 else None
    title = f"{LAYOUT.title} ({shown or 'flattened'})"
    return Dataset(
        name,
        title,
        root,
        list_frames,
        classes=classes,
        parts=parts,
        weather="clear" if ref else only,
        picture_folders=("rgb_anon",),
    )


def _shot(key: str) -> str:
    return key.rpartition("/")[2]


def _identify(name: str) -> str | None:
    match = LISTED.fullmatch(name)
    return "".join(match.groups("")) if match else None


LAYOUT = Layout(
    "ACDC", "rgb_anon/<condition>/<split>/ or rgb_anon/<split>/", "rgb_anon|gt", recognise, open_acdc, ("acdc",)
)
