"""Checks of training in float32 on the CPU."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from bench.api import View
from bench.conformance.stages import Subject
from bench.conformance.state import differences, snapshot
from bench.conformance.trial import Fault, Trial
from bench.engine import checkpoint
from bench.engine.build import build
from bench.errors import some
from bench.planning.plan import TRUTH


def require_finite(what: str, values: Mapping[str, Tensor]) -> None:
    if broken := [name for name, value in values.items() if not value.isfinite().all()]:
        raise Fault(f"The {what} {some(broken)} is not finite.")


def finite_steps(trial: Trial, steps: list[int]) -> None:
    for losses in trial.run(steps):
        if vectors := [name for name, value in losses.items() if value.ndim]:
            raise Fault(f"The loss {some(vectors)} is not a scalar. Take its mean.")
        require_finite("loss", losses)
        require_finite("weight", trial.stepper.tensors())


def finite_losses(subject: Subject) -> None:
    trial = Trial(subject.config)
    if not trial.stepper.phases:
        raise Fault("The stage reads data, but `phases` returns none.")
    finite_steps(trial, trial.steps)


def gradients(subject: Subject) -> None:
    trainable = {name for name, value in build(subject.config, fresh=False).named_parameters() if value.requires_grad}
    trial = Trial(subject.config)
    names = {value: name for name, value in trial.objective.named_parameters()}
    if any(parameter not in names for parameter in trial.stepper.parameters):
        raise Fault("An optimiser has parameters that are not the objective's. Keep modules in an nn.ModuleList.")
    if idle := sorted(trainable - {names[parameter] for parameter in trial.stepper.parameters}):
        raise Fault(f"No phase's optimiser has {some(idle)}. Give it to an Adam, or fix it with `frozen`.")
    for phase in trial.stepper.phases:
        holders = Counter(names[parameter] for adam in phase.optimisers for parameter in adam.parameters)
        if shared := [name for name, count in holders.items() if count > 1]:
            raise Fault(
                f"Two optimisers of one phase hold {some(shared)}, and only the first would step it. Give the modules "
                "that share it to one Adam. For a lower rate in the backbone, set backbone_lr_scale."
            )

    reached: set[Tensor] = set()
    moved: set[torch.optim.Optimizer] = set()

    def observe(optimiser: torch.optim.Optimizer, *_: Any) -> None:
        held = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        found = [parameter for parameter in held if parameter.grad is not None]
        reached.update(found)
        if any(parameter.grad.any() for parameter in found):
            moved.add(optimiser)

    for optimiser in trial.stepper.optimisers.values():
        optimiser.register_step_pre_hook(observe)
    trial.run([0])
    if missed := [names[parameter] for parameter in trial.stepper.parameters if parameter not in reached]:
        raise Fault(f"No loss reaches {some(missed)}. Look for a stray `detach`, or remove what is unused.")
    # Single zeros are no fault: a gate that starts closed gives them, and so does a bias before a norm.
    if still := [names[adam.parameters[0]] for adam, own in trial.stepper.optimisers.items() if own not in moved]:
        raise Fault(f"Every gradient is zero for the optimiser of {some(still)}.")


def exact_resume(subject: Subject) -> None:
    """Compare a whole run with one resumed after step 0, which is inside the cycle of every phase that skips steps."""
    whole = Trial(subject.config)
    with TemporaryDirectory() as folder:
        path = Path(folder, "checkpoint.pt")
        whole.run([0])
        checkpoint.save(path, whole.stepper, checkpoint.Position(step=1))
        expected = whole.run(whole.steps[1:])
        resumed = Trial(subject.config)
        position = checkpoint.restore(path, resumed.stepper)
    found = resumed.run(step for step in resumed.steps if step >= position.step)
    changed = differences(snapshot(whole.objective), snapshot(resumed.objective))
    changed += [f"the loss {name}" for pair in zip(expected, found, strict=True) for name in differences(*pair)]
    if changed:
        raise Fault(
            f"A resumed run differs in {some(changed, 3)}. Keep all state in parameters or buffers, and draw random "
            "numbers from torch's default generator alone."
        )


class Watched(dict[str, Tensor]):
    """A view that notes which labels are asked of it in vain."""

    def __init__(self, view: View, labels: set[str], asked: set[str]) -> None:
        super().__init__(view)
        self.labels, self.asked = labels, asked

    def __missing__(self, name: str) -> Tensor:
        self.asked |= {name} & self.labels
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


def no_target_labels(subject: Subject) -> None:
    """Find code that would take target labels. The planner refuses a stage that declares them, so no batch has any."""
    trial = Trial(subject.config)
    labels = {*TRUTH, subject.truth} if subject.truth else set(TRUTH)
    asked: set[str] = set()
    try:
        if trial.steps:
            batch = trial.feed.batch(0)
            trial.step(0, batch._replace(target=Watched(batch.target, labels, asked)))
        if subject.last:
            trial.predict(Watched(trial.view(), labels, asked))
    except KeyError:
        if not asked:
            raise
    if asked:
        raise Fault(f"It asks for the {some(sorted(asked))} of target or test images, which no method is given.")
