"""True boxes, from a COCO file or a folder of Pascal VOC, YOLO or KITTI files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bench.errors import BenchError, some
from bench.schema.data import class_key
from bench.stress.labels.boxes import SYNONYMS, BoxLabels, Size, check_boxes, composed
from bench.stress.labels.coco import read_coco
from bench.stress.labels.folder import read_folder
from bench.support.console import notice


def read_labels(path: Path, root: Path, sizes: Mapping[str, Size], renamed: Mapping[str, str]) -> BoxLabels:
    """The boxes of the frames below `root` that have these names and sizes.

    What would make the score wrong is refused. What COCO's rules can score, but may be a mistake, gets a notice.
    """
    if path.is_dir():
        labels = read_folder(path, root, sizes)
    elif path.suffix.lower() in (".xml", ".txt", ".yaml", ".yml"):
        raise BenchError(f"--labels takes a COCO file or a folder. In place of {path}, give the label files' folder.")
    else:
        labels = read_coco(path, sizes)
    labels = _renamed(labels, renamed)
    check_boxes(labels, sizes)
    return labels


def _renamed(labels: BoxLabels, renamed: Mapping[str, str]) -> BoxLabels:
    """The labels under other names. A class that is renamed `person` joins a `Pedestrian` that stays."""
    own = {class_key(name): name for name in labels.categories.values()}
    new = {class_key(composed(old)): composed(name) for old, name in renamed.items()}
    if strange := [f"'{old}'" for old in renamed if class_key(composed(old)) not in own]:
        notice(f"--rename finds no class {some(strange)} in {labels.path}, which has {some(list(own.values()), 10)}.")
    kept = {key: name for key, name in own.items() if key not in new}
    joined = {SYNONYMS[key]: name for key, name in kept.items() if key in SYNONYMS} | kept
    names = kept | {old: joined.get(class_key(name), name) for old, name in new.items()}
    return replace(labels, categories={key: names[class_key(name)] for key, name in labels.categories.items()})
