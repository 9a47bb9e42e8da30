"""The things in a street, built from parts at their real sizes."""

import math
from random import Random

from bench.data.demo.scene import Material, Part, Road
from bench.schema.data import KITTI_CLASSES

Triple = tuple[float, float, float]


class Builder:
    """Each object is placed by its distance across and along the road, and turns with the road."""

    def __init__(self, random: Random, road: Road) -> None:
        self.random, self.road = random, road
        self.parts: list[Part] = []

    def start(self, label: str, across: float, along: float, turn: float = 0.0) -> None:
        """Begin the object to which `add` adds."""
        self.label, self.tint = KITTI_CLASSES.index(label), self.random.random()
        self.x, self.z = self.road.middle(along) + across, along
        self.yaw = math.atan(self.road.heading + self.road.curvature * along) + turn

    def add(
        self, material: Material, base: Triple, size: Triple, inset: Triple = (0, 0, 0), rounded: bool = False
    ) -> None:
        """`base` is the middle of the part's underside, in the object's own axes."""
        (x, y, z), cos, sin = base, math.cos(self.yaw), math.sin(self.yaw)
        centre = (self.x + x * cos + z * sin, y + size[1] / 2, self.z + z * cos - x * sin)
        reach = max(size[0], size[2]) / 2
        if abs(centre[0]) < 0.9 * centre[2] + 2 * reach + size[1] + 2:  # else neither it nor its shadow is in view
            half = (size[0] / 2, size[1] / 2, size[2] / 2)
            self.parts.append(Part(self.label, material, self.tint, centre, half, self.yaw, inset, rounded))

    def vehicle(self, kind: str, across: float, along: float, turn: float) -> None:
        uniform = self.random.uniform
        self.start(kind, across, along, turn)
        if kind == "car":
            width, length, waist, wheel = uniform(1.65, 1.85), uniform(3.7, 4.7), uniform(0.85, 1.05), 0.64
            boot = self.random.choice((0.05, 0.05, 0.55))
            cabin = (width - 0.1, uniform(0.5, 0.62), length - 0.95 - boot)
            self.add(Material.CABIN, (0, waist, (boot - 0.95) / 2), cabin, (0.2, 0.35 + boot / 2, 0.8))
        elif kind == "van":
            width, length, waist, wheel = uniform(1.85, 2.05), uniform(4.7, 5.8), uniform(1.1, 1.3), 0.7
            cabin = (width - 0.1, uniform(0.8, 1.2), length - 0.7)
            self.add(Material.CABIN, (0, waist, -0.3), cabin, (0.12, 0.08, 0.75))
        else:
            width, length, waist, wheel = uniform(2.3, 2.5), uniform(6.5, 9), 1.3, 1.0
            self.add(Material.CABIN, (0, waist, length / 2 - 1), (width - 0.1, 1.3, 1.8), (0.08, 0, 0.25))
            self.add(Material.CARGO, (0, 1.1, -1), (width + 0.05, uniform(2, 2.7), length - 1.95))
        clearance = 0.38 * wheel
        self.add(Material.BODY, (0, clearance, 0), (width, waist - clearance, length), (0.05, 0.06, 0.15))
        if along > 40:  # the wheels are hardly a pixel
            self.add(Material.TYRE, (0, 0, 0), (width - 0.1, clearance, 0.75 * length))
            return
        for x in (0.1 - width / 2, width / 2 - 0.1):
            for z in (-0.31 * length, 0.31 * length):
                self.add(Material.TYRE, (x, -0.02, z), (0.3, wheel, wheel), rounded=True)
        self.label = KITTI_CLASSES.index("road")  # the dark patch underneath, flush with the road
        self.add(Material.TYRE, (0, -0.1, 0), (width - 0.1, 0.1001, length - 0.4))

    def building(self, across: float, along: float, size: Triple, pitched: bool) -> None:
        width, height, length = size
        self.start("building", across, along)
        self.add(Material.FACADE, (0, 0, 0), size)
        if pitched:
            hip = self.random.choice((0, 3))
            roof = (width + 0.8, self.random.uniform(2.5, 4), length + 0.4)
            self.add(Material.ROOF, (0, height, 0), roof, (width / 2 + 0.4, hip, hip))

    def tree(self, across: float, along: float, height: float) -> None:
        uniform = self.random.uniform
        self.start("vegetation", across, along)
        trunk, spread = uniform(1.6, 3.2), height * uniform(0.4, 0.75)
        self.add(Material.BARK, (0, 0, 0), (0.04 * height, 0.6 * height, 0.04 * height), (0.06, 0.06, 0.06))
        self.add(Material.LEAVES, (0, trunk - 0.5, 0), (spread, height - trunk, spread), rounded=True)
        if along < 45:
            base = (uniform(-0.35, 0.35) * spread, trunk, uniform(-0.3, 0.3) * spread)
            self.add(Material.LEAVES, base, (0.8 * spread, 0.45 * height, 0.8 * spread), rounded=True)

    def thicket(self, across: float, along: float, size: Triple) -> None:
        """A bush, a stretch of hedge or a distant wood."""
        width, height, length = size
        self.start("vegetation", across, along)
        self.add(Material.LEAVES, (0, -0.5 * height, 0), (width, 1.6 * height, length), rounded=True)

    def bank(self, across: float, along: float, size: Triple) -> None:
        self.start("terrain", across, along)
        self.add(Material.GRASS, (0, -0.05, 0), size, (0.4 * size[0], 4, 4))

    def pole(self, across: float, along: float, height: float, thickness: float) -> None:
        self.start("pole", across, along)
        self.add(Material.METAL, (0, 0, 0), (thickness, height, thickness))

    def lamp(self, across: float, along: float, height: float) -> None:
        self.pole(across, along, height, 0.18)
        self.add(Material.METAL, (-math.copysign(0.8, across), height, 0), (1.8, 0.14, 0.25))

    def sign(self, across: float, along: float) -> None:
        uniform = self.random.uniform
        height, side = uniform(1.6, 2.5), uniform(0.65, 0.95)
        self.pole(across, along + 0.15, height + 0.2, 0.09)
        self.start("traffic_sign", across, along)
        shape = self.random.choice(("disc", "triangle", "square", "board"))
        size = (uniform(1.4, 2.2), uniform(0.8, 1.5), 0.06) if shape == "board" else (side, side, 0.06)
        self.add(Material.SIGN, (0, height, 0), size, (side / 2 * (shape == "triangle"), 0, 0), shape == "disc")

    def traffic_light(self, across: float, along: float) -> None:
        overhead = self.random.random() < 0.5
        heads = [(0.0, 2.2)]
        self.pole(across, along + 0.3, 5.6 if overhead else 3.2, 0.15)
        if overhead:
            reach = -math.copysign(self.random.uniform(2.5, 4.5), across)
            self.add(Material.METAL, (reach / 2, 5.5, 0), (abs(reach), 0.13, 0.13))
            heads.append((reach, 4.6))
        self.start("traffic_light", across, along)
        for x, y in heads:
            self.add(Material.SIGNAL, (x, y, 0), (0.45, 1.15, 0.3))

    def guard_rail(self, across: float, along: float, length: float) -> None:
        self.start("guard_rail", across, along)
        self.add(Material.RAIL, (0, 0.42, 0), (0.1, 0.34, length + 0.1))
        if along < 35:
            for z in (-length / 4, length / 4):
                self.add(Material.METAL, (math.copysign(0.1, across), 0, z), (0.1, 0.6, 0.12))
