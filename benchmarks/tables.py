"""Times `bench compare` over the DACL paper's rows, beside training each row alone in the plain loop.

    python benchmarks/tables.py [--preset tiny] [--steps 60]

Both sides start from generated scenes that are on disk. Only bench's time includes scoring, the tables and the report.
"""

import subprocess
import sys
import tempfile
import time

import click
from common import alone, demo_plan
from plain import PlainStepper, load_batch

from bench.engine.build import build

ROWS = {
    "depth": ["t2net", "monodepth", "atapour", "gasda", "gasda-dacl"],
    "segmentation": ["source-only", "grl", "cyclegan", "dacl"],
}


def jobs(preset, steps):
    rows = [demo_plan(method, task, preset, None, steps=steps) for task in ROWS for method in ROWS[task]]
    return [job for plan in rows for job in plan.jobs if job.config.steps]


def plain(preset, steps):
    for job in jobs(preset, steps):
        stepper = PlainStepper(build(job.config), job.config.recipe)
        for step in range(steps):
            stepper(load_batch(job, step), step)


@click.command()
@click.option("--preset", default="tiny", show_default=True)
@click.option("--steps", default=60, show_default=True, help="For every stage.")
def main(preset, steps):
    stages = [job.config.id for job in jobs(preset, steps)]
    started = time.perf_counter()
    alone(plain, preset, steps)
    middle = time.perf_counter()
    with tempfile.TemporaryDirectory() as results:
        for task, methods in ROWS.items():
            command = ["--results", results, "compare", *methods, "--task", task, "--preset", preset]
            subprocess.run(
                [sys.executable, "-m", "bench", *command, f"--set=steps={steps}"], check=True, capture_output=True
            )
    before, after = middle - started, time.perf_counter() - middle
    print(f"{len(stages)} stages, of which {len(set(stages))} differ")
    print(f"plain {before:.0f} s  bench {after:.0f} s  {before / after:.2f}x")


if __name__ == "__main__":
    main()
