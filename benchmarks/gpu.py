"""Checks and times the whole GPU path.

    python benchmarks/gpu.py [--device cuda] [--cases cyclegan,dabgan,joint] [--graphs]

For every stage of every method, at the preset `tiny`: the default path's losses against eager float32 from the same
weights, and a resumed step against an unbroken one. Then the step times and peak memory of steps.py, where compiling
takes most of the time; `--cases ""` leaves that out. It exits with 1 if a check fails.
"""

import sys
import tempfile
from pathlib import Path

import click
import steps
from common import demo_plan
from plain import PlainStepper

from bench import registry
from bench.engine import checkpoint
from bench.engine.build import build
from bench.engine.device import Device
from bench.engine.feed import Feed
from bench.engine.stepper import Stepper
from bench.schema.methods import DemoData

SCENES = DemoData(size=(48, 160), train=16, test=8)
TOLERANCE = 0.1  # bfloat16 has 8 bits, and a step's later phases see the weights that its earlier ones changed


def gap(losses, reference):
    """The largest difference of a term, as a share of the whole loss."""
    whole = sum(abs(float(term)) for term in reference.values())
    return max(abs(float(losses[name]) - float(term)) / whole for name, term in reference.items())


def check(job, device):
    config, feed = job.config, Feed.of(job.config, job.frames, device)

    def step(stepper, number):
        device.seed(config.seed, number)
        return stepper(feed.batch(number), number)

    ours, resumed = (Stepper(build(config, fresh=False), config.recipe, device) for _ in range(2))
    precision = gap(step(ours, 0), step(PlainStepper(build(config, fresh=False), config.recipe, device.where), 0))
    with tempfile.TemporaryDirectory() as folder:
        checkpoint.save(Path(folder, "checkpoint.pt"), ours, checkpoint.Position(1))
        checkpoint.restore(Path(folder, "checkpoint.pt"), resumed)
    resume = max(gap(step(resumed, number), step(ours, number)) for number in (1, 2))
    return precision, resume


@click.command()
@click.option("--device", "name", default="cuda", show_default=True)
@click.option("--precision", default=None)
@click.option("--cases", default="cyclegan,dabgan,joint", show_default=True, help="Those of steps.py to time.")
@click.option("--graphs", is_flag=True, help="Also time CUDA graphs, which bench does not use yet.")
def main(name, precision, cases, graphs):
    device, methods = Device.choose(name, precision), registry.load().methods
    print(f"{device.label}, {device.precision}")
    seen, failed = set(), False
    for method, task in ((key, task) for key in methods for task in methods[key].tasks):
        for job in demo_plan(method, task, "tiny", SCENES).jobs:
            if job.config.steps and job.config.id not in seen:
                seen.add(job.config.id)
                gaps = check(job, device)
                passed = all(value < TOLERANCE for value in gaps)
                failed |= not passed
                stage = f"{method}, {task}, {job.config.name}"
                print(f"{stage:<44} float32 {gaps[0]:.1e}  resume {gaps[1]:.1e}  {'ok' if passed else 'FAILED'}")
    for case in filter(None, cases.split(",")):
        steps.compare(case, name, 30 if device.cuda else 1, ("bench", "graphs") if graphs else ("bench",))
    sys.exit(failed)


if __name__ == "__main__":
    main()
