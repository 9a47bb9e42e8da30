"""Times one training step at the papers' widths and sizes, beside the plain loop.

    python benchmarks/steps.py [CASE ...] [--device cuda] [--steps N] [--profile]

Each side gets a batch that is already on the device, warms up, and then times steps in which every phase runs.
"""

import math
import statistics
import time
from contextlib import nullcontext
from functools import partial

import click
import torch
from common import alone, demo_plan, process_peak_mb
from plain import PlainStepper

from bench.engine.build import build
from bench.engine.compiling import compiled, compiler_for
from bench.engine.device import Device
from bench.engine.heap import keeping_freed_memory
from bench.engine.rehearsal import noise_feed
from bench.engine.stepper import Stepper

# The method, its stage, and the batch on a CPU, where the recipe's would take minutes a step.
CASES = {
    "cyclegan": ("cyclegan", "cyclegan", 1),
    "dabgan": ("dabgan", "dabgan", 1),
    "joint": ("gasda", "joint", 1),
    "contrast": ("gasda-dacl", "contrast-target", 2),
    "one-way": ("gasda", "depth-target", 2),
}
COMPILERS = {"bench": compiled, "graphs": partial(torch.compile, mode="reduce-overhead")}


def measure(config, side, device_name, steps, profile=False):
    """The median seconds of a step, and the peak memory in MB: of the tensors on a GPU, of the process on a CPU."""
    device = Device(torch.device(device_name)) if side == "plain" else Device.choose(device_name)
    torch.backends.cudnn.benchmark = True
    objective, batch = build(config), noise_feed(config, device).batch(0)
    if side == "plain":
        stepper = PlainStepper(objective, config.recipe, device.where)
        views = ({name: value.contiguous() for name, value in view.items()} for view in batch[:2])
        batch = batch._make([*views, *batch[2:]])
    else:
        compiler = COMPILERS[side] if compiler_for(device, config.steps) else None
        stepper = Stepper(objective, config.recipe, device, compiler)
    period, warm_up, seconds = math.lcm(*(phase.every for phase in stepper.phases)), 4 if device.cuda else 1, []
    with nullcontext() if side == "plain" else keeping_freed_memory():
        for step in range(warm_up + steps):
            torch.compiler.cudagraph_mark_step_begin()
            started = time.perf_counter()
            stepper(batch, step * period)
            device.wait()
            seconds.append(time.perf_counter() - started)
    peak = device.peak_memory_mb() if device.cuda else process_peak_mb()
    if profile:
        with torch.profiler.profile() as profiler:
            stepper(batch, 0)
        events = sorted(profiler.key_averages(), key=lambda event: -event.self_cpu_time_total)
        total = sum(event.self_cpu_time_total for event in events)
        print("   ", ", ".join(f"{event.key} {event.self_cpu_time_total / total:.0%}" for event in events[:10]))
    return statistics.median(seconds[warm_up:]), peak


def compare(case, device, steps, sides=("bench",), profile=False):
    method, stage, batch = CASES[case]
    plan = demo_plan(method, **({"batch": batch} if device == "cpu" else {}))
    config = next(job.config for job in plan.jobs if job.config.name == stage)
    plain_seconds, plain_peak = alone(measure, config, "plain", device, steps)
    for side in sides:
        seconds, peak = alone(measure, config, side, device, steps, profile)
        print(
            f"{case:<9} batch {config.recipe.batch}  plain {plain_seconds:7.3f} s {plain_peak or 0:6.0f} MB  "
            f"{side} {seconds:7.3f} s {peak or 0:6.0f} MB  {plain_seconds / seconds:.2f}x",
            flush=True,
        )


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--device", default="cpu", show_default=True)
@click.option("--steps", default=2, show_default=True, help="Timed steps; the median is shown.")
@click.option("--profile", is_flag=True, help="Also show where bench's step spends its time.")
def main(cases, device, steps, profile):
    for case in cases or CASES:
        compare(case, device, steps, profile=profile)


if __name__ == "__main__":
    main()
