"""What the benchmarks share."""

import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.pipeline.session import Session
from bench.planning.selection import Selection, named_rows, plans
from bench.schema.methods import DemoData

FEW_SCENES = DemoData(size=(375, 1242), train=8, test=2)


def demo_plan(method, task=None, preset="paper", scenes=FEW_SCENES, **settings):
    """A method's plan on generated scenes, by default a few at KITTI's size. Nothing is stored."""
    session = Session(Path(tempfile.gettempdir(), "bench-benchmarks"))
    if scenes:
        session.registry.presets[preset] = session.registry.presets[preset].model_copy(update={"demo": scenes})
    selection = Selection(task=task, preset=preset, source="demo", target="demo", settings=settings)
    return plans(session, named_rows(session.registry, [method], selection), selection)[0]


def process_peak_mb():
    """The most memory that this process has held, on Linux. getrusage would count its parent's too."""
    status = Path("/proc/self/status")
    return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024 / 1e6 if status.exists() else None


def alone(function, *arguments):
    """In a fresh process, so that neither side inherits the other's allocator settings, caches or peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
