import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

CAMERAS = """calib_time: 09-Jan-2012 13:57:47
S_rect_02: 1.242000e+03 3.750000e+02
R_rect_00: 0.9999239 0.00983776 -0.007445048 -0.009869795 0.9999421 -0.004278459 0.007402527 0.004351614 0.9999631
P_rect_02: 721.5377 0 609.5593 44.85728 0 721.5377 172.854 0.2163791 0 0 1 0.002745884
P_rect_03: 721.5377 0 609.5593 -339.5242 0 721.5377 172.854 2.199936 0 0 1 0.002729905
"""
VELODYNE = """R: 0.007533745 -0.9999714 -0.000616602 0.01480249 0.0007280733 -0.9998902 0.9998621 0.00752379 0.01480755
T: -0.004069766 -0.07631618 -0.2717806
"""


@pytest.fixture
def tree(tmp_path):
    """Write files below one root: a bare name is a small photograph of its own, and a dict gives text or arrays."""

    def write(*items, root="data"):
        for item in items:
            for name, content in (item if isinstance(item, dict) else {item: None}).items():
                path = tmp_path / root / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if content is None:
                    content = np.random.default_rng(zlib.crc32(name.encode())).integers(256, size=(4, 6, 3), dtype="u1")
                if isinstance(content, str):
                    path.write_text(content, encoding="utf-8", newline="")
                elif path.suffix == ".bin":
                    content.astype("<f4").tofile(path)
                elif path.suffix == ".npy":
                    np.save(path, content)
                else:
                    Image.fromarray(content).save(path)
        return tmp_path / root

    return write


@pytest.fixture
def kitti(tree):
    """KITTI raw with two training frames, which have no scans, and one test frame, which has no right view."""

    def write(root="data") -> Path:
        train, test = (f"2011_09_26/2011_09_26_drive_{drive}_sync" for drive in ("0005", "0009"))
        points = np.array([[10, 0, -1, 0], [20, 3, -1.5, 0], [40, -5, 0, 0]])
        return tree(
            *(f"{train}/image_0{camera}/data/000000000{number}.jpg" for camera in (2, 3) for number in (0, 1)),
            f"{test}/image_02/data/0000000007.png",
            {
                f"{test}/velodyne_points/data/0000000007.bin": points,
                "2011_09_26/calib_cam_to_cam.txt": CAMERAS,
                "2011_09_26/calib_velo_to_cam.txt": VELODYNE,
                "train.txt": f"{train} 1 l\n{train} 0 l\n",
                "test.txt": f"{test}/image_02/data/0000000007.jpg {test}/image_03/data/0000000007.jpg\n",
            },
            root=root,
        )

    return write
