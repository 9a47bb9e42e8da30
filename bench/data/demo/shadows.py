"""Cast shadows, from a map of the ground that names the tallest part shading each cell."""

import numpy as np
from PIL import Image, ImageDraw

from bench.data.demo.scene import Material, Scene

CELL = 0.07
COLUMNS, ROWS = 768, 1280
ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False, dtype=np.float32) + 0.1
DIRECTIONS = np.stack([np.cos(ANGLES), np.sin(ANGLES)])


class Shadows:
    def __init__(self, scene: Scene) -> None:
        parts, sun = scene.parts, scene.sun
        self.to_map = np.array([[1, 0], [-sun[0] / sun[1], -sun[2] / sun[1]], [0, 1]], np.float32) / CELL
        self.origin = np.array([COLUMNS / 2, 0], np.float32)
        # A convex shadow is outlined by its farthest point in each direction.
        corners = parts.corners @ self.to_map
        boxes = np.take_along_axis(corners, (corners @ DIRECTIONS).argmax(1)[..., None], 1)
        axes = (parts.axes * parts.half[..., None]) @ self.to_map
        farthest = (axes @ DIRECTIONS).transpose(0, 2, 1)
        farthest /= np.linalg.norm(farthest, axis=2, keepdims=True)
        ellipses = 0.9 * farthest @ axes + (parts.centre @ self.to_map)[:, None]
        outlines = np.where(parts.rounded[:, None, None], ellipses, boxes) + self.origin

        top = parts.centre[:, 1] + parts.half[:, 1]
        casting = (parts.material != Material.GRASS) & (outlines[..., 1].min(1) < ROWS)
        picture = Image.new("I;16", (COLUMNS, ROWS))
        draw = ImageDraw.Draw(picture)
        for index in np.flatnonzero(casting)[top[casting].argsort(kind="stable")].tolist():
            draw.polygon(outlines[index].ravel().tolist(), fill=index + 1)
        draw.rectangle((0, 0, COLUMNS - 1, ROWS - 1), outline=0)  # whatever lies beyond the map is sunlit
        self.casters = np.asarray(picture)
        self.top, self.sun = top, sun
        self.caster_top = np.insert(top, 0, -1)
        self.caster_sunward = np.insert(parts.centre @ sun, 0, 0)
        self.caster_leafy = np.insert(parts.material == Material.LEAVES, 0, False)

    def sunlit(self, point: np.ndarray, part: np.ndarray, dapple: np.ndarray) -> np.ndarray:
        """Whether the sun reaches each point (3 x N) of a part or the ground. `dapple` is noise for gaps in leaves."""
        cell = self.to_map.T @ point + self.origin[:, None]
        caster = self._caster(cell)
        leafy = self.caster_leafy.take(caster)
        gap = leafy & ((dapple > 0.9) | (self._caster(cell + dapple * (0.5 / CELL)) == 0))
        # The map holds no heights, so a part is shaded only by a clearly taller one on its sunny side.
        taller = self.caster_top.take(caster) > self.top.take(part) + 2.5
        behind = self.caster_sunward.take(caster) > self.sun @ point
        return gap | (caster == 0) | ((part >= 0) & ~(taller & behind))

    def _caster(self, cell: np.ndarray) -> np.ndarray:
        column, row = cell[0].clip(0, COLUMNS - 1).astype(np.intp), cell[1].clip(0, ROWS - 1).astype(np.intp)
        return self.casters.take(row * COLUMNS + column).astype(np.intp)
