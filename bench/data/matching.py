"""The field `matches`: depth from a frame's own stereo pair, which needs no sensor and no label."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bench.data.dataset import Field, Frame
from bench.data.guide import FAR_M

NEEDS = ("image", "right", "stereo")
VERSION = 2  # raise it when the same pair gives other matches
WINDOW = 5
MAX_DISPARITY = 0.125  # as a share of the width; 2.5 m on KITTI
AGREEMENT_PX = 1.0
BLANK_LEVELS = 2


def with_matches(frames: Sequence[Frame]) -> list[Frame]:
    def attached(frame: Frame) -> Frame:
        parts = [frame.fields[name] for name in NEEDS]
        files = tuple(file for part in parts for file in part.files)
        options = (*(option for part in parts for option in part.options), "matches", VERSION)
        return replace(frame, fields={**frame.fields, "matches": Field(partial(_read, *parts), files, options)})

    return [attached(frame) for frame in frames]


def _read(left: Field, right: Field, stereo: Field, *_: object) -> np.ndarray:
    """The matches, with the sky far away: what is matched there is the smear of roofs and wires."""
    from bench.data.sky import find_sky

    photo = left.read()
    depth_m = matched_depth(photo, right.read(), float(stereo.read()))
    depth_m[find_sky(photo, 1 / np.where(depth_m > 0, depth_m, np.nan))] = FAR_M
    return depth_m


def matched_depth(left: np.ndarray, right: np.ndarray, stereo: float) -> np.ndarray:
    """Metres where matching from the left and from the right agree and there is something to match; 0 elsewhere."""
    width = left.shape[1]
    disparity, of_right = _disparity(left, right), _disparity(right[:, ::-1], left[:, ::-1])[:, ::-1]
    partner = (np.arange(width) - disparity).round().astype(int)
    returned = np.take_along_axis(of_right, partner.clip(0, width - 1), axis=1)
    checked = (disparity > 0) & (returned > 0) & (partner >= 0) & (abs(disparity - returned) <= AGREEMENT_PX)
    checked &= _textured(left)
    return np.divide(stereo * width, disparity, out=np.zeros_like(disparity), where=checked)


def _textured(photo: np.ndarray) -> np.ndarray:
    """Across a blank sky both matchers smear their neighbours' disparities, and agree."""
    import cv2

    return cv2.morphologyEx(photo, cv2.MORPH_GRADIENT, np.ones((WINDOW, WINDOW), np.uint8)).max(2) > BLANK_LEVELS


def _disparity(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Semi-global matching (Hirschmüller, 2008), in pixels; negative where it found nothing."""
    import cv2

    reach = 16 * int(np.ceil(MAX_DISPARITY * left.shape[1] / 16))
    values = 3 * WINDOW**2
    matcher = cv2.StereoSGBM.create(
        numDisparities=reach,
        blockSize=WINDOW,
        P1=8 * values,
        P2=32 * values,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=2,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    # OpenCV leaves the first `reach` columns unmatched, so they are padding.
    left, right = (np.pad(view, [(0, 0), (reach, 0), (0, 0)]) for view in (left, right))
    return matcher.compute(left, right)[:, reach:].astype(np.float32) / 16
