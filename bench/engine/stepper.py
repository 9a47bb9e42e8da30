"""One step of an objective: its phases, their gradients and their optimisers. Nothing here waits for the device."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch._functorch import config as aot_config

from bench.api import Adam, Batch, Objective, Phase, Step
from bench.engine.average import WeightAverage
from bench.engine.device import Device
from bench.engine.distributed import ALONE, Ranks
from bench.engine.optimisers import optimisers_for, set_rate
from bench.engine.rates import rate_factor
from bench.metrics.precision import without_tf32
from bench.schema.methods import Recipe

Losses = Callable[[Batch], Step]


def pieces(batch: Batch, size: int, piece: int) -> Iterator[tuple[Batch, float]]:
    """The batch in parts of at most `piece` samples, each with its share of the whole."""
    if piece >= size:
        yield batch, 1
        return
    for start in range(0, size, piece):
        source, target, kept = (
            {name: value[start : start + piece] for name, value in part.items()}
            for part in (batch.source, batch.target, batch.kept)
        )
        yield Batch(source, target, batch.progress, kept), min(piece, size - start) / size


class Stepper:
    """Places an objective on its device, builds its optimisers, and runs one step at each call."""

    def __init__(
        self,
        objective: Objective,
        recipe: Recipe,
        device: Device,
        compiler: Callable[[Losses], Losses] | None = None,
        ranks: Ranks = ALONE,
    ) -> None:
        self.objective, self.recipe, self.device = device.place(objective), recipe, device
        self.ranks, self.samples = ranks, recipe.batch // ranks.size
        self.phases = objective.phases()
        declared = dict.fromkeys(adam for phase in self.phases for adam in phase.optimisers)
        self.optimisers = optimisers_for(objective, declared, recipe, device)
        self.parameters = list(dict.fromkeys(parameter for adam in self.optimisers for parameter in adam.parameters))
        # Functions are compiled, not modules, so that the names of the weights stay the same.
        self.functions = [
            [compiler(losses) if compiler and phase.compile else losses for losses in phase.losses]
            for phase in self.phases
        ]
        self.compiled = compiler is not None and any(phase.compile for phase in self.phases)
        self.average = WeightAverage(objective, recipe.ema)
        self._active: Phase | None = None
        objective.requires_grad_(False)

    def rate(self, step: int) -> float:
        """The learning rate of the first optimiser's main group at this step, counted from 0."""
        return next((self._rate(adam, step) for adam in self.optimisers), 0.0)

    def _rate(self, adam: Adam, step: int) -> float:
        return adam.lr * rate_factor(self.recipe, step / (self.recipe.steps or 1))

    def scored(self) -> AbstractContextManager[None]:
        """A block in which the objective holds the weights to be scored: their average, if there is one."""
        return self.average.applied()

    def __call__(self, batch: Batch, step: int) -> dict[str, Tensor]:
        """Update the objective, and return each loss term that this step computed."""
        # What mixed precision leaves in float32 needs its bits. And torch.compile must be told that `backward` is
        # called outside autocast, or it takes the gradients of `full_precision` blocks in bfloat16.
        with without_tf32, aot_config.patch(backward_pass_autocast="off"):
            return self._update(batch, step)

    def _update(self, batch: Batch, step: int) -> dict[str, Tensor]:
        losses: dict[str, Tensor] = {}
        for phase, functions in zip(self.phases, self.functions, strict=True):
            if step % phase.every:
                continue
            self._activate(phase)
            for function in functions:
                batch = self._accumulate(function, batch, losses)
            for adam in phase.optimisers:
                self._optimise(adam, step)
        if type(self.objective).after_step is not Objective.after_step:
            with torch.no_grad():
                self.objective.after_step(self.ranks.whole(batch))
        self.average.update(step)
        self.ranks.average(list(losses.values()))
        return losses

    def _optimise(self, adam: Adam, step: int) -> None:
        """Step one optimiser. Its gradients are clipped once they are those of the whole batch."""
        optimiser = self.optimisers[adam]
        self.ranks.average_gradients(adam.parameters)
        if self.recipe.clip:
            torch.nn.utils.clip_grad_norm_(adam.parameters, self.recipe.clip)
        set_rate(optimiser, self._rate(adam, step), self.recipe)
        optimiser.step()
        optimiser.zero_grad()

    def _activate(self, phase: Phase) -> None:
        if phase is not self._active:
            for owner, wanted in (self._active, False), (phase, True):
                for adam in owner.optimisers if owner else ():
                    for parameter in adam.parameters:
                        parameter.requires_grad_(wanted)
            self._active = phase

    def _accumulate(self, function: Losses, batch: Batch, losses: dict[str, Tensor]) -> Batch:
        """Add one function's gradients and losses to the totals, and return the batch with what it kept."""
        kept = []
        for piece, share in pieces(batch, self.samples, self.recipe.micro_batch or self.samples):
            with self.device.autocast():
                result = function(piece)
            terms = torch.stack([term.float() for term in result.losses.values()]) * share
            terms.sum().backward()
            for name, term in zip(result.losses, terms.detach(), strict=True):
                losses[name] = losses[name] + term if name in losses else term
            kept.append({name: value.detach() for name, value in result.keep.items()})
        return batch._replace(kept=batch.kept | {name: torch.cat([part[name] for part in kept]) for name in kept[0]})

    def tensors(self) -> dict[str, Tensor]:
        """All of the objective's state, with the buffers that only training needs."""
        return dict(self.objective.named_parameters()) | dict(self.objective.named_buffers())

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds. All ranks call this together, and rank 0 gets the other ranks' buffers too."""
        return {
            "other_ranks": self.ranks.others(dict(self.objective.named_buffers())),
            "other_averages": self.ranks.others(self.average.statistics()),
            "average": self.average.values,
            "tensors": {name: value.detach() for name, value in self.tensors().items()},
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers.values()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Load a `state`. A rank that the saved run did not have starts from the buffers of one that it had."""
        tensors = state["tensors"] | self._own(state.get("other_ranks", []))
        with torch.no_grad():
            for name, value in self.tensors().items():
                if tensors[name].shape != value.shape:
                    raise ValueError(f"{name} has the shape {list(tensors[name].shape)}, not {list(value.shape)}")
                value.copy_(tensors[name])
        for optimiser, saved in zip(self.optimisers.values(), state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        if self.recipe.ema:
            self.average.restore(state["average"] | self._own(state["other_averages"]))

    def _own(self, other_ranks: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        """The saved tensors that this rank has in place of rank 0's."""
        ranks = [{}, *other_ranks]
        return ranks[self.ranks.rank % len(ranks)]
