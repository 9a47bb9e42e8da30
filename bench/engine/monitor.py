"""What the user sees of a stage while it trains: the bar, the log, and a stop at the first loss that is not finite."""

import json
import math
from collections import Counter
from collections.abc import Mapping

import torch
from rich.progress import Progress
from torch import Tensor

from bench.engine.checkpoint import Position
from bench.errors import BenchError
from bench.planning.validation import VAL
from bench.registry import discovery
from bench.schema.records import StageConfig, Validated
from bench.store import StageFolder
from bench.support.console import duration, notice
from bench.support.files import write_text


class Monitor:
    def __init__(self, config: StageConfig, folder: StageFolder, start: Position, bar: Progress) -> None:
        self.config, self.folder, self.bar = config, folder, bar
        self.task = bar.add_task(config.name, total=config.steps, completed=start.step, detail="")
        self.sums: dict[str, Tensor] = {}
        self.counts: Counter[str] = Counter()
        self.logged = self.announced = start.seconds
        # Steps that were logged after the checkpoint are about to be done again.
        kept = [line for line in folder.history() if line["step"] <= start.step]
        write_text(folder.log, "".join(json.dumps(line) + "\n" for line in kept))
        self.rate = 0.0
        self.validated = {name: value for line in kept for name, value in line.items() if name.startswith(VAL)}
        """The latest figure, which stays in the bar."""
        self.emit("start", {"step": start.step})

    def emit(self, event: str, values: Mapping[str, float]) -> None:
        discovery.emit(event, self.folder.path, values, self.config.settings())

    def add(self, losses: Mapping[str, Tensor], position: Position, rate: float, validated: Validated | None) -> None:
        """Losses add up on the device. They are fetched twice a second at first, and later once a minute."""
        for name, value in losses.items():
            self.sums[name] = self.sums[name] + value if name in self.sums else value
        self.counts.update(losses.keys())
        self.bar.advance(self.task)
        self.rate = rate
        if validated or position.seconds - self.logged >= min(max(position.seconds / 100, 0.5), 60):
            self.flush(position, validated)

    def flush(self, position: Position, validated: Validated | None = None) -> None:
        if not self.sums and not validated:
            return
        sums = torch.stack(list(self.sums.values())).tolist() if self.sums else []
        means = {name: total / self.counts[name] for name, total in zip(self.sums, sums, strict=True)}
        self.sums, self.counts, self.logged = {}, Counter(), position.seconds
        if broken := [name for name, mean in means.items() if not math.isfinite(mean)]:
            raise diverged(self.config, f"the loss {', '.join(broken)}", position)
        figures = {VAL + validated.metric: validated.value} if validated else {}
        self.validated |= figures
        line = {"step": position.step, "seconds": round(position.seconds, 2), **means, "lr": self.rate, **figures}
        with self.folder.log.open("a", encoding="utf-8") as log:
            log.write(json.dumps(line) + "\n")
        self.emit("log", line)

        detail = "  ".join(
            f"{name} {value:.3g}" for name, value in (self.validated | means | {"lr": self.rate}).items()
        )
        self.bar.update(self.task, detail=detail)
        if self.bar.disable and position.seconds - self.announced >= 30:  # a job's log file gets lines instead
            left = duration(position.seconds / position.step * (self.config.steps - position.step))
            notice(f"  {self.config.name} {position.step}/{self.config.steps}, {left} left  {detail}")
            self.announced = position.seconds


def diverged(config: StageConfig, what: str, position: Position) -> BenchError:
    return BenchError(
        f"Stage '{config.name}' stopped at step {position.step}: {what} is not finite. The last good checkpoint, if "
        "any, is kept. Try a lower rate with --set lr_scale=, or --precision float32."
    )
