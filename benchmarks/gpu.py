"""Checks and times the whole GPU path.

    python benchmarks/gpu.py [--device cuda] [--methods dabgan,gasda] [--cases cyclegan,dabgan,joint] [--graphs]

For every stage of every method, at the preset `tiny` and from the same weights, it compares:

    float32    the losses in the device's precision with those of the plain float32 loop
    compiled   the losses under torch.compile, which long stages use, with the eager ones
    gradients  the same for the gradients that each optimiser first gets
    resume     resumed steps with unbroken ones

Then come the step times and peak memory of steps.py; `--cases ""` leaves them out. Compiling takes most of the time.
It exits with 1 if a check fails.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import steps
import torch
from common import demo_plan
from plain import PlainStepper

from bench import registry
from bench.engine import checkpoint, compiling
from bench.engine.build import build
from bench.engine.device import Device
from bench.engine.feed import Feed
from bench.engine.stepper import Stepper
from bench.schema.methods import DemoData

SCENES = DemoData(size=(48, 160), train=16, test=8)
TOLERANCE = 0.1  # bfloat16 has 8 bits, and a step's later phases see the weights that its earlier ones changed
BFLOAT16_GRADIENT_TOLERANCE = 0.3  # fused kernels round less often than eager ones, which flips signs in L1 and ReLU


def gap(losses, reference):
    """The largest difference of a term, as a share of the whole loss."""
    whole = sum(abs(float(term)) for term in reference.values())
    return max(abs(float(losses[name]) - float(term)) / whole for name, term in reference.items())


def gradients_of(stepper):
    """A dictionary that gets each optimiser's first gradients, as one vector, when the stepper runs."""
    found = {}

    def note(number, optimiser, *_):
        parameters = optimiser.param_groups[0]["params"]
        gradients = [torch.zeros_like(one) if one.grad is None else one.grad for one in parameters]
        found.setdefault(number, torch.cat([gradient.flatten() for gradient in gradients]))

    for number, optimiser in enumerate(stepper.optimisers.values()):
        optimiser.register_step_pre_hook(partial(note, number))
    return found


def check(job, device, backend):
    config, feed = job.config, Feed.of(job.config, job.frames, device)

    def fresh(compiler=None):
        return Stepper(build(config, fresh=False), config.recipe, device, compiler)

    def step(stepper, number):
        device.seed(config.seed, number)
        return stepper(feed.batch(number), number)

    torch.compiler.reset()
    eager, compiled, resumed = fresh(), fresh(partial(compiling.compiled, backend=backend)), fresh()
    expected, gradients = gradients_of(eager), gradients_of(compiled)
    losses = step(eager, 0)
    gaps = {"float32": gap(losses, step(PlainStepper(build(config, fresh=False), config.recipe, device.where), 0))}
    with torch._inductor.config.patch(fallback_random=True):  # draw the numbers that eager draws
        gaps["compiled"] = gap(step(compiled, 0), losses)
    errors = [(gradients[key] - wanted).norm() / wanted.norm().clamp(min=1e-12) for key, wanted in expected.items()]
    gaps["gradients"] = float(torch.stack(errors).max())
    with tempfile.TemporaryDirectory() as folder:
        checkpoint.save(Path(folder, "checkpoint.pt"), eager, checkpoint.Position(1))
        checkpoint.restore(Path(folder, "checkpoint.pt"), resumed)
    gaps["resume"] = max(gap(step(resumed, number), step(eager, number)) for number in (1, 2))
    return gaps


@click.command()
@click.option("--device", "name", default="cuda", show_default=True)
@click.option("--precision", default=None)
@click.option("--methods", "chosen", help="Those to check.  [default: all]")
@click.option("--backend", help="Of torch.compile.  [default: inductor, as in training; on a CPU, aot_eager]")
@click.option("--cases", default="cyclegan,dabgan,joint", show_default=True, help="Those of steps.py to time.")
@click.option("--graphs", is_flag=True, help="Also time CUDA graphs, which bench does not use yet.")
def main(name, precision, chosen, backend, cases, graphs):
    device, methods = Device.choose(name, precision), registry.load().methods
    print(f"{device.label}, {device.precision}")
    backend = backend or ("inductor" if device.cuda else "aot_eager")
    if backend == "inductor" and not compiling.works(device.where):
        sys.exit("The compiled path cannot be checked. `--backend aot_eager` checks the rest.")
    keys = chosen.split(",") if chosen else methods
    limits = {"gradients": BFLOAT16_GRADIENT_TOLERANCE} if device.precision == "bfloat16" else {}
    seen, failed = set(), False
    for method, task in ((key, task) for key in keys for task in methods[key].tasks):
        for job in demo_plan(method, task, "tiny", SCENES).jobs:
            if job.config.steps and job.config.id not in seen:
                seen.add(job.config.id)
                gaps = check(job, device, backend)
                passed = all(value < limits.get(kind, TOLERANCE) for kind, value in gaps.items())
                failed |= not passed
                stage = f"{method}, {task}, {job.config.name}"
                figures = "  ".join(f"{kind} {value:.1e}" for kind, value in gaps.items())
                print(f"{stage:<44} {figures}  {'ok' if passed else 'FAILED'}", flush=True)
    for case in filter(None, cases.split(",")):
        steps.compare(case, name, 30 if device.cuda else 1, ("bench", "graphs") if graphs else ("bench",))
    sys.exit(failed)


if __name__ == "__main__":
    main()
