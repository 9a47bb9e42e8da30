"""Kill training at random moments, or fill its disk, and check that the same command ends in the same weights.

    python tests/drills/kills.py [SEED [KILLS]]

It takes a few minutes on Linux. Torch is imported once, and each attempt is a fork. The full disk is a small tmpfs
where this user may mount one, and otherwise a limit on the size of files.
"""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from importlib import import_module
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from bench import registry
from bench.cli import main
from bench.engine import checkpoint, trainer
from bench.schema.methods import DemoData
from bench.store import Store
from bench.support.files import file_digest

KILLS = int(sys.argv[2]) if sys.argv[2:] else 20
SETTINGS = {
    "gasda-dacl": ["steps=5", "batch=2", "width=4", "blocks=1", "pool=3"],
    "dabgan": ["steps=10", "width=8", "blocks=1", "pool=3"],
}


def attempt(method, results, seconds=None, prepare=lambda: None):
    """Run the command, killing it after `seconds`. Returns its exit code and what it printed."""
    log = results.parent.parent / "log"

    def command():
        with log.open("w") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        prepare()
        main(["--results", str(results), "train", method, "--device=cpu", *(f"--set={s}" for s in SETTINGS[method])])

    sys.stdout.flush()
    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    return process.exitcode, log.read_text()


def complete(method, results):
    code, printed = attempt(method, results)
    assert code == 0, printed
    return {stage.id: file_digest(stage.weights) for stage in Store(results).stages()}


def kills(method, folder, expected, longest):
    """A run that gets to its end before all kills are made is checked, and another is begun."""
    places, in_saves = Counter(), 0
    for number in count():
        results, partials = folder / f"killed-{number}", set()
        while places.total() < KILLS:
            code, printed = attempt(method, results, random.uniform(0, longest))
            assert code in (0, -signal.SIGKILL), printed
            unfinished = [stage.config().name for stage in Store(results).stages() if not stage.done]
            if code == 0 or Store(results).entries():
                break
            places[unfinished[0] if unfinished else "outside a stage"] += 1
            found = set(results.glob("stages/*/.partial-*"))
            in_saves, partials = in_saves + bool(found - partials), found
        assert complete(method, results) == expected, f"{method}: other weights after SIGKILL"
        if places.total() == KILLS:
            print(f"{method}: identical after {KILLS} kills in {number + 1} runs, {in_saves} in writes: {dict(places)}")
            return


def full_disk(method, disk, expected):
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0

    def save(path, stepper, position, original=checkpoint.save):
        if position.step == 4 and mounted:
            with suppress(OSError), (disk / "ballast").open("wb") as ballast:
                ballast.write(bytes(shutil.disk_usage(disk).free - 20_000))
        elif position.step == 4:
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        original(path, stepper, position)

    try:
        code, printed = attempt(method, disk / "results", prepare=lambda: setattr(checkpoint, "save", save))
        assert code == 1 and "make room" in printed and "Traceback" not in printed, printed
        (disk / "ballast").unlink(missing_ok=True)
        assert complete(method, disk / "results") == expected, f"{method}: other weights after a full disk"
        print(f"{method}: identical after a full disk ({'tmpfs' if mounted else 'file-size limit'})")
    finally:
        if mounted:
            subprocess.run(["umount", disk], check=True)


def drill(root):
    os.environ.update(BENCH_CACHE=str(root / "cache"), BENCH_OFFLINE="1", HF_HUB_OFFLINE="1", HF_HOME=str(root / "hub"))
    for module in "torch._dynamo", "bench.commands.train", "bench.engine.evaluator", "bench.engine.rehearsal":
        import_module(module)
    torch.set_num_threads(1)
    trainer.CHECKPOINT_SECONDS = trainer.CHECKPOINT_SPACING = 0
    presets = registry.load().presets
    presets["tiny"] = presets["tiny"].model_copy(update={"demo": DemoData(size=(48, 160), train=16, test=2)})
    for method in SETTINGS:
        (folder := root / method).mkdir()
        expected = complete(method, folder / "first")
        started = time.time()
        assert complete(method, folder / "timed") == expected, f"{method}: two unbroken runs differ"
        ends = sorted(stage.run().created.timestamp() - started for stage in Store(folder / "timed").stages())
        kills(method, folder, expected, ends[0])
        full_disk(method, root / f"{method}-disk", expected)


if __name__ == "__main__":
    random.seed(int(sys.argv[1]) if sys.argv[1:] else 0)
    with TemporaryDirectory() as temporary:
        drill(Path(temporary))
