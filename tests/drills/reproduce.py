"""Run the papers' commands of docs/reproducing.md on datasets of full size, and check the tables that they write.

    BENCH_TEST_DATA=SAMPLES python tests/drills/reproduce.py WORK

Only the preset and the depth source are changed: each stage trains a very small network for a few steps, so the scores
mean nothing. The datasets in WORK are reused; its cache and results are made anew. It needs Linux, and the hub for
DINOv2's weights.
"""

import argparse
import csv
import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from typing import NamedTuple

from full_downloads import eigen_list, lay_out

from bench import registry
from bench.pipeline import experiments

MANUAL = Path(__file__).resolve().parents[2] / "docs/reproducing.md"
MARK = ".reproduce"  # in a work folder
STEPS = 3
SMALLER = {
    "adaptation": {"size": [32, 64], "width": 4, "blocks": 1, "grid": [2, 4]},
    "frozen": {"size": [32, 64]},
    "latent": {"inversion_steps": 2},
}
"""What is cut from the preset `tiny`, besides the steps, since every run is scored on every test frame."""
FILES = {
    "depth": {"kitti-depth-80m": "kitti-depth", "kitti-depth-50m": "kitti-depth", "kitti-stereo-80m": "kitti-stereo"},
    "segmentation": {"kitti-seg": "kitti-seg"},
    "translation": {"translation": "translation"},
}
"""By task, each file and its table."""
TWO_BLOCKS = ("kitti-stereo", "kitti-seg")  # the 108 frames of unseen drives, and all 200
DEPTH_SOURCE = """import numpy as np

def load(device):
    return lambda photo: np.linspace(1, 2, len(photo))[:, None] - photo.mean(2) / 255
"""  # in place of Depth Anything: lower and darker pixels are nearer
MAY_BE_EMPTY = {
    "fid": "Inception's weights",
    "kid": "Inception's weights",
    "depth_agreement": "Depth Anything",
    "peak_memory_mb": "a GPU",
    "psnr_pair": "aligned pairs",
    "ssim_pair": "aligned pairs",
}


class Rows(NamedTuple):
    """What one method should have in one table's files."""

    file: str
    table: str
    method: str
    ablation: str
    seeds: int
    count: int = 1
    tested_on: str = ""


def commands(manual, data):
    """The arguments of each command in the code blocks of the manual's two papers."""
    papers = manual.read_text().partition("## The field's")[0]
    blocks = re.findall(r"^```sh\n(.*?)^```", papers, re.MULTILINE | re.DOTALL)
    for line in "".join(blocks).replace("\\\n", " ").splitlines():
        if line.startswith("bench run"):
            guided = any("depth" in one.settings for one in experiments.read(experiments.find(line.split()[2])))
            line += " --preset drill" + " --set depth=ground-plane" * guided
        if words := shlex.split(line, comments=True):
            assert words[0] == "bench", line
            yield [str(data / word.removeprefix("/data/")) if word.startswith("/data/") else word for word in words[1:]]


def write_registry(work):
    preset = registry.load().presets["tiny"].model_dump(mode="json")
    for name, budget in preset["budgets"].items():
        budget.update(SMALLER.get(name, {}))
        if "steps" in budget:
            budget["steps"] = STEPS
    (work / "ground_plane.py").write_text(DEPTH_SOURCE)
    declared = {"presets": {"drill": preset}, "depth_sources": {"ground-plane": {"load": "ground_plane:load"}}}
    (work / "drill.yaml").write_text(json.dumps(declared, indent=2))
    return work / "drill.yaml"


def run(arguments, results, log, until_first_step=False):
    """Run one command and print its cost. A stage's log appears just before its first step."""
    before, started, first_step = set(results.glob("stages/*/log.jsonl")), time.monotonic(), None
    print("bench", shlex.join(arguments), flush=True)
    with log.with_suffix(".out").open("w") as output, log.with_suffix(".err").open("w") as notices:
        command = [sys.executable, "-m", "bench", "--results", results, *arguments]
        process = subprocess.Popen(command, stdout=output, stderr=notices)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if first_step is None and set(results.glob("stages/*/log.jsonl")) - before:
            first_step = time.monotonic() - started
            if until_first_step:
                process.kill()
        time.sleep(0.1)
    _, status, usage = ended
    if status and not (until_first_step and first_step):
        sys.exit(f"It failed:\n{log.with_suffix('.err').read_text()[-3000:]}")
    start_up = f", first training step after {first_step:.0f} s" if first_step else ""
    print(f"    {time.monotonic() - started:.0f} s{start_up}, peak memory {usage.ru_maxrss / 1e6:.1f} GB", flush=True)
    return first_step


def expected_rows(given, known):
    """The rows that an experiment should fill."""
    if given.table:
        sweep = known.sweeps[known.tables[given.table].sweep]
        count = 1 + sum(len(values) - 1 for values in sweep.vary.values())  # each list holds the recipe's own value
        yield Rows(given.table, given.table, sweep.method, "", given.seeds, count)
        return
    task = given.task or next(iter(known.methods[given.methods[0]].tasks))
    standard = [name for name in known.methods_for(task) if given.all or known.methods[name].tasks[task].default]
    for name in given.methods or standard:
        for file, table in FILES[task].items():
            count = 2 if table in TWO_BLOCKS else 1
            yield Rows(file, table, name, "", given.seeds, count, given.test or "")
        if not known.methods[name].control:
            yield Rows("efficiency", "efficiency", name, "", given.seeds)
        if (ablations := known.methods[name].ablations) and not given.methods:
            yield from (Rows("ablation", "ablation", name, ablation, given.seeds) for ablation in ["", *ablations])


def latex_numbers(latex, label):
    """The numbers in the lines that start with this label. A table may be split into panels."""
    numbers = set()
    for line in latex.splitlines():
        plain = re.sub(r"\\(begin|end)\{tabular\}(\[\w\]\{@\{\}\w@\{\}\})?|\\enspace|\\\\", " ", line).replace(
            "$-$", "-"
        )
        name, _, cells = " ".join(plain.split()).partition(" & ")
        if re.fullmatch(rf"{re.escape(label)}([ ,]*[(\\\[].*|,.*)?", name):
            numbers.update(re.findall(r"-?\d+(?:\.\d+)?", cells.replace(",", "")))
    return numbers


def faults(rows, folder, known):
    """What is wrong with these rows: each needs finite numbers in the CSV file, and the same ones in the LaTeX file."""
    method, latex = known.methods[rows.method], (folder / f"{rows.file}.tex").read_text()
    with (folder / f"{rows.file}.csv").open() as file:
        records = [record for record in csv.DictReader(file) if record["origin"] == "measured"]
    key = rows.method, rows.ablation, str(rows.seeds)
    records = [one for one in records if (one["method"], one["ablation"], one["seeds"]) == key]
    records = [one for one in records if rows.tested_on in one["data"]]
    if len(records) < rows.count:
        yield f"{len(records)} rows of {rows.seeds} seeds, not {rows.count}"
    if rows.table in TWO_BLOCKS and not {"108", "92"} <= set(re.findall(r"\d+(?:\.\d+)?", latex)):
        yield "the LaTeX file does not count the 108 frames of unseen drives and the 92 others"
    printed = latex_numbers(latex, method.label)
    for record, (metric, column) in product(records, known.tables[rows.table].columns.items()):
        value = record.get(metric)
        if not value and (column.optional or metric in MAY_BE_EMPTY):
            continue
        if (rows.method, metric, value) == ("identity", "psnr_input", "inf"):
            continue
        if not value or not math.isfinite(float(value)):
            yield f"{metric} is '{value}'"
        elif not column.optional and f"{float(value):z.{column.digits}f}" not in printed:
            yield f"the LaTeX file lacks its {metric} of {value}"


def check(arguments, results, log):
    known, folder = registry.load(), results / "tables"
    if arguments[0] == "table" and "latex" in arguments:
        saved = [path.read_text() for path in folder.glob(f"{arguments[1]}*.tex")]
        return [] if log.with_suffix(".out").read_text() in saved else [f"{arguments[1]}: not the saved LaTeX table"]
    if arguments[0] != "run":
        return []
    expected = [rows for one in experiments.read(experiments.find(arguments[1])) for rows in expected_rows(one, known)]
    found = [f"{one.file}, {one.method}: {fault}" for one in expected for fault in faults(one, folder, known)]
    print(f"    {sum(rows.count for rows in expected)} rows checked, {len(found)} faults", flush=True)
    return found


def gigabytes(folder):
    """On the disk, where a link and the holes of a sparse file take nothing."""
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*")) / 1e9


def drill(work, samples, manual, resume):
    data, cache, results, warm, logs = (work / name for name in ("data", "cache", "results", "warm", "logs"))
    if not (data / "complete").exists():
        shutil.rmtree(data, ignore_errors=True)
        lay_out(data, samples)
        (data / "complete").touch()
    for folder in [warm, logs] if resume else [warm, logs, cache, results]:
        shutil.rmtree(folder, ignore_errors=True)
    for folder in warm, logs, cache / "downloads":
        folder.mkdir(parents=True, exist_ok=True)
    for split in "train", "test":
        (cache / f"downloads/eigen_{split}.txt").write_bytes(eigen_list(samples, split))
    os.environ.update(BENCH_CACHE=str(cache), BENCH_REGISTRY=str(write_registry(work)))

    found, timed_warm = [], False
    for number, arguments in enumerate(commands(manual, data)):
        trained = run(arguments, results, logs / str(number))
        found += check(arguments, results, logs / str(number))
        if trained and not timed_warm:
            print("That start was cold. Warm, with the same cache and an empty store:")
            shutil.copy(results / "datasets.json", warm)
            timed_warm = run(arguments, warm, logs / "warm", until_first_step=True)

    print("Disk:", ", ".join(f"{folder.name} {gigabytes(folder):.1f} GB" for folder in (data, cache, results)))
    originals = sum(path.is_file() for path in (data / "originals").rglob("*"))
    print(f"The pictures are links to {originals} files. All are read, but from memory, where real ones need the disk.")
    print("Allowed to be empty:", ", ".join(f"{key} (needs {need})" for key, need in MAY_BE_EMPTY.items()))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path, help="a folder of the drill's own")
    parser.add_argument("--manual", type=Path, default=MANUAL)
    parser.add_argument("--resume", action="store_true", help="keep the cache and results, so that no start is cold")
    options, started = parser.parse_args(), time.monotonic()
    if not os.environ.get("BENCH_TEST_DATA"):
        parser.error("set BENCH_TEST_DATA to the folder of real samples")
    if any(options.work.glob("*")) and not (options.work / MARK).exists():
        parser.error(f"{options.work} holds other files, which the drill might delete. Give a new folder.")
    options.work.mkdir(parents=True, exist_ok=True)
    (options.work / MARK).touch()
    found = drill(options.work.resolve(), Path(os.environ["BENCH_TEST_DATA"]).resolve(), options.manual, options.resume)
    print(f"{len(found)} faults in {(time.monotonic() - started) / 60:.0f} min.", *found, sep="\n")
    sys.exit(bool(found))
