"""Random streets: urban, suburban and rural."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from bench.data.demo.objects import Builder
from bench.data.demo.scene import JUNCTION_HALF_WIDTH, Parts, Road, Scene

ROADSIDES = {
    "urban": ("blocks", "blocks", "blocks", "houses", "park"),
    "suburban": ("houses", "houses", "houses", "park", "wood"),
    "rural": ("wood", "wood", "field", "field", "bank", "park"),
}
PARKING_WIDTH = 2.1


def sample_scene(name: str) -> Scene:
    """The scene that this name seeds. It depends on neither the look nor the resolution."""
    random = Random(name)
    uniform = random.uniform
    setting = random.choice(tuple(ROADSIDES))
    rural = setting == "rural"
    lanes, lane_width = random.choice((2, 2, 2, 3, 4)), uniform(2.7, 3.5)
    parking = [not rural and random.random() < 0.55 for _ in range(2)]
    left, right = (lanes * lane_width / 2 + (PARKING_WIDTH if parked else 0.35) for parked in parking)
    lane = random.randrange(lanes // 2, lanes)
    road = Road(
        lanes=lanes,
        lane_width=lane_width,
        edges=(left, right),
        pavements=(0, 0) if rural else (uniform(1.2, 3.5), uniform(1.2, 3.5)),
        offset=((lanes - 1) / 2 - lane) * lane_width + uniform(-0.5, 0.5),
        heading=random.gauss(0, 0.035),
        curvature=random.choice((0, 1, 1)) * uniform(-0.004, 0.004),
        junction=uniform(14, 45) if random.random() < (0.12 if rural else 0.4) else -1000,
        marked=random.random() < 0.85,
        zebra=random.random() < 0.5,
    )
    build = Builder(random, road)
    _traffic(build, lane)
    for side, edge, pavement, parked in zip((-1, 1), road.edges, road.pavements, parking, strict=True):
        if parked:
            _parked(build, side * (edge - PARKING_WIDTH / 2))
        _furniture(build, side, edge, rural)
        _roadside(build, random.choice(ROADSIDES[setting]), side, edge + pavement)
    for across in range(-200, 201, 40):
        size = (uniform(60, 110), uniform(6, 17), 30)
        build.thicket(across + uniform(-15, 15), uniform(150, 210), size)
    azimuth, elevation = uniform(0, math.tau), uniform(0.55, 1.1)
    sun = (math.sin(azimuth) * math.cos(elevation), math.sin(elevation), math.cos(azimuth) * math.cos(elevation))
    return Scene(road, Parts(build.parts), np.array(sun, np.float32), random.getrandbits(63))


def _spots(build: Builder, start: float, end: float, gap: tuple[float, float], room: float = 1) -> Iterator[float]:
    """Distances along the road at random gaps, leaving `room` on both sides of the crossing street."""
    along = start + build.random.uniform(0, gap[1])
    while along < end:
        if abs(along - build.road.junction) > JUNCTION_HALF_WIDTH + room:
            yield along
        along += build.random.uniform(*gap)


def _traffic(build: Builder, own_lane: int) -> None:
    random, road = build.random, build.road
    longest_gap = random.uniform(25, 110)
    for lane in range(road.lanes):
        across = (lane - (road.lanes - 1) / 2) * road.lane_width
        for along in _spots(build, 10 if lane == own_lane else 4, 85, (10, longest_gap)):
            kind = random.choices(("car", "van", "truck"), (7, 2, 1))[0]
            turn = math.pi * (lane < road.lanes // 2) + random.gauss(0, 0.02)
            build.vehicle(kind, across + random.uniform(-0.25, 0.25), along, turn)
    if road.junction > 0:
        for direction in (-1, 1):
            kind = random.choices(("car", "van", "truck"), (6, 2, 1))[0]
            build.vehicle(kind, random.uniform(-22, 22), road.junction - 2 * direction, direction * math.pi / 2)


def _parked(build: Builder, across: float) -> None:
    random = build.random
    for along in _spots(build, 0, 60, (5.6, random.uniform(6.5, 18)), room=3):
        kind = "van" if random.random() < 0.15 else "car"
        build.vehicle(kind, across + random.uniform(-0.1, 0.1), along, math.pi * (across < 0) + random.gauss(0, 0.03))


def _furniture(build: Builder, side: int, edge: float, rural: bool) -> None:
    random = build.random
    for along in _spots(build, 6, 65, (10, 50)):
        build.sign(side * (edge + random.uniform(0.6, 1.4)), along)
    if build.road.junction > 0:
        build.traffic_light(side * (edge + 0.6), build.road.junction - side * (JUNCTION_HALF_WIDTH + 1))
    if not rural:
        height = random.uniform(5.5, 8.5)
        for along in _spots(build, 4, 85, (18, 28)):
            build.lamp(side * (edge + 0.5), along, height)
    elif random.random() < 0.6:
        for along in _spots(build, -4, 85, (7, 7), room=3.5):
            build.guard_rail(side * (edge + 0.4), along, 7)
    else:
        for along in _spots(build, 0, 60, (15, 20)):
            build.pole(side * (edge + 0.6), along, 1.05, 0.12)


def _roadside(build: Builder, kind: str, side: int, edge: float) -> None:
    """Everything beyond the pavement."""
    random, uniform = build.random, build.random.uniform
    if kind in ("blocks", "houses"):
        _buildings(build, side, edge, terraced=kind == "blocks")
    if kind in ("houses", "park") and random.random() < 0.7:
        height = uniform(0.9, 2.4)
        for along in _spots(build, 0, 60, (3, 7), room=3):
            build.thicket(side * (edge + 1.1), along, (2.2, height * uniform(0.9, 1.1), 8))
    if kind == "bank":
        height = uniform(1.5, 4)
        for along in _spots(build, -10, 110, (14, 14), room=12):
            build.bank(side * (edge + 9), along, (15, height, 24))
    if kind in ("wood", "bank", "park"):
        setback = uniform(5, 9) if kind == "wood" else uniform(13, 24)
        for along in _spots(build, 0, 135, (6, 12), room=4):
            build.thicket(side * (edge + setback + uniform(0, 4)), along, (uniform(7, 10), uniform(4, 14), 16))
    gap, nearest, farthest = {
        "blocks": ((9, 70), -1, -0.3),
        "houses": ((7, 28), 0, 4),
        "park": ((5, 16), 0.5, 12),
        "wood": ((4, 10), 2, 7),
        "bank": ((8, 24), 7, 12),
        "field": ((6, 26), 3, 70),
    }[kind]
    for along in _spots(build, 3, 105, gap):
        build.tree(side * (edge + uniform(nearest, farthest)), along, uniform(6, 11 if kind == "blocks" else 15))


def _buildings(build: Builder, side: int, edge: float, terraced: bool) -> None:
    random, uniform = build.random, build.random.uniform
    along, setback = uniform(-6, 2), uniform(0, 2) if terraced else uniform(3, 8)
    while along < 130:
        width, length = uniform(8, 13), uniform(9, 20 if terraced else 13)
        if abs(along + length / 2 - build.road.junction) < JUNCTION_HALF_WIDTH + 2 + length / 2:
            along = build.road.junction + JUNCTION_HALF_WIDTH + 2
        storeys = random.randint(2, 5) if terraced else random.randint(1, 3)
        across = side * (edge + setback + uniform(0, 1.2) + width / 2)
        size = (width, 3 * storeys + 0.4, length)
        build.building(across, along + length / 2, size, pitched=not terraced or random.random() < 0.5)
        along += length + (random.choice((0, 0, 0, 5)) if terraced else uniform(3, 9))
