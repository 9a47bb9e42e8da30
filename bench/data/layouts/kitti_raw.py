"""KITTI raw: stereo drives with LiDAR, split as by Eigen et al. unless the root has lists of its own."""

import re
from functools import cache
from pathlib import Path

from bench.data.calibration import read_lidar_depth, read_stereo
from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import read_depth, read_photo
from bench.data.layouts.base import Layout, Listing, subfolders
from bench.data.splits import read_list
from bench.schema.data import KITTI_CAMERA
from bench.support.downloads import fetch

DATE = r"\d{4}_\d\d_\d\d"
DRIVE = rf"{DATE}_drive_\d+_sync"
LEFT_IMAGE = re.compile(rf"({DATE}/{DRIVE})/image_02/data/(\d+)(?:\.\w+)?")
ANNOTATED = "data_depth_annotated"  # the archive of denser depth maps, which holds train/<drive>/ and val/<drive>/
EIGEN_URL = "https://raw.githubusercontent.com/dsshim0125/dacl/0d9b4fa41669b48e45fd49deab95b361eee6e6ce/datasplit/kitti"
EIGEN_SHA256 = {
    "train": "0c6526b579fa1c8056caa49d6a3f668323684a7e9b980409506bd4275e774b8e",
    "test": "ab9a54cc19b74a265f284ed9e6ade436a5399a4df2003328388096b8c1daf290",
}


def recognise(root: Path) -> bool:
    return any(subfolders(root / date, DRIVE) for date in subfolders(root, DATE))


def open_raw(root: Path, name: str, part: str | None) -> Dataset:
    listing = Listing(root)

    @cache
    def calibration(date: str) -> tuple[Path, Path]:
        return root / date / "calib_cam_to_cam.txt", root / date / "calib_velo_to_cam.txt"

    @cache
    def scans(drive: str) -> Path:
        return root / drive / "velodyne_points/data"

    @cache
    def annotated(drive: str) -> str:
        """The folder of a drive's annotated maps: in the drive itself, or where their archive unpacks."""
        unpacked = [f"{top}{part}/{Path(drive).name}" for top in ("", f"{ANNOTATED}/") for part in ("train", "val")]
        folders = [f"{place}/proj_depth/groundtruth/image_02" for place in (drive, *unpacked)]
        return next((folder for folder in folders if (root / folder).is_dir()), folders[0])

    def frame(key: str) -> Frame:
        drive, _, number = key.rpartition("/")
        date, _, group = drive.partition("/")
        picture = f"{number}.png"
        left = listing.find(f"{drive}/image_02/data", picture)
        lidar = (scans(drive) / f"{number}.bin", *calibration(date))
        improved = listing.find(annotated(drive), picture)
        fields = {
            "image": Field(read_photo, (left,)),
            "right": Field(read_photo, (listing.find(f"{drive}/image_03/data", picture),)),
            "stereo": Field(read_stereo, lidar[1:2]),
            "depth": Field(read_lidar_depth, lidar, ("camera",)),
            "depth_velodyne": Field(read_lidar_depth, lidar, ("velodyne",)),
            "depth_improved": Field(read_depth, (improved,), (256,)),
        }
        return Frame(f"{drive}/image_02/data/{left.name}", fields, group)

    def list_frames(split: Split) -> list[Frame]:
        path = root / f"{split}.txt"
        if not path.is_file():
            if split == "val":
                return []
            remedy = f"Save that list, or your own, as {path}."
            path = fetch(f"{EIGEN_URL}/{split}.txt", EIGEN_SHA256[split], f"eigen_{split}.txt", remedy)
        return [frame(key) for key in read_list(path, _identify)]

    return Dataset(name, LAYOUT.title, root, list_frames, camera=lambda: KITTI_CAMERA, weather="clear")


def _identify(name: str) -> str | None:
    match = LEFT_IMAGE.fullmatch(name)
    return f"{match[1]}/{match[2]}" if match else None


LAYOUT = Layout(
    "KITTI raw", "<date>/<date>_drive_<number>_sync/", f"{DATE}|{ANNOTATED}", recognise, open_raw, ("kitti",)
)
