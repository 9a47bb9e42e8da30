"""The golden numbers of every built-in stage, which tie what it computes to its `version`."""

import json
import math
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from . import stages

FILE = Path(__file__).with_name("golden.json")
REWRITE = "pytest tests/methods/test_golden.py --rewrite-golden"
# Relative, and several times what instruction sets and kernels were seen to differ by. Rounding flips a few ReLUs in
# a gradient and a few signs in Adam's first update, so what follows from either is looser.
TOLERANCES = {
    "pictures": 1e-5,
    "first prediction": 5e-4,
    "first losses": 1e-4,
    "optimisers": 1e-6,
    "first gradients": 2e-2,
    "first updates": 2e-2,
    "second losses": 5e-3,
    "second updates": 2e-2,
    "last prediction": 3e-2,
}
GRADIENT_PENALTIES = {"r1": 3e-2, "path length": 1e-2}
MEASURED = {}


@cache
def built_in_stages():
    """Each stage's configuration, under a name such as `gasda/depth/joint`."""
    found = {}
    for method, task, ablation, paired in stages.variants():
        variant = [method, task, ablation, "" if paired else "without_pairs"]
        for name, config in stages.planned(method, task, ablation, paired).items():
            found["/".join(filter(None, [*variant, name]))] = config
    return found


def entry(config):
    """What the file should hold for this stage. One that several methods share is measured once."""
    identity = stages.identity(config)
    if identity["id"] not in MEASURED:
        with patch.multiple(F, dropout=dropout, dropout2d=channel_dropout):
            MEASURED[identity["id"]] = measure(config)
    return identity | MEASURED[identity["id"]]


def dropout(x, p, training, inplace):
    """PyTorch's own draws its mask from MKL where it has it, and so differs from one kind of CPU to another."""
    return x * (torch.rand(x.shape) >= p) / (1 - p) if training else x


def channel_dropout(x, p, training, inplace):
    return x * dropout(torch.ones(*x.shape[:2], 1, 1), p, training, inplace)


def measure(config):
    training, numbers = stages.Training(config), {}
    open_gates(training.objective)
    if training.predicts:
        training.settle_batch_norm()
        numbers["first prediction"] = summary(training.predict())
    if training.steps:
        first, second = watched_step(training, 0), watched_step(training, 1)
        numbers |= {"pictures": fed_pictures(training), "optimisers": first["optimisers"]}
        numbers |= {f"first {kind}": first[kind] for kind in ("losses", "gradients", "updates")}
        numbers |= {f"second {kind}": second[kind] for kind in ("losses", "updates")}
    if training.predicts and training.steps:
        numbers["last prediction"] = summary(training.predict())
    return {kind: {name: float(f"{value:.7g}") for name, value in values.items()} for kind, values in numbers.items()}


def open_gates(objective):
    """Move the weights that start at zero, such as the attention's gain, so that the layers behind them show."""
    for name, parameter in objective.named_parameters():
        if not parameter.any() and not name.endswith("bias"):
            scale = 0.5 if parameter.ndim == 0 else 0.02
            parameter.data += scale * torch.arange(parameter.numel()).cos().view(parameter.shape)


def placed(values):
    """A number that depends on each value and on its position, so that a mirrored or reordered picture shows."""
    values = values.double().flatten()
    return (values - torch.arange(len(values)) % 997 / 997).square().mean()


def summary(prediction):
    return {"size": prediction.abs().mean(), "deviation": prediction.std(), "placed": placed(prediction)}


def fed_pictures(training):
    """The augmented photos of each step. An untrained network's loss barely tells them from similar ones."""
    return {
        f"{domain} {step}": placed(view["image"])
        for step, batch in enumerate(map(training.batch, range(training.steps)), 1)
        for domain, view in (("source", batch.source), ("target", batch.target))
        if view
    }


def watched_step(training, step):
    """The step's losses and, for each turn of an optimiser, its settings and the norms of its gradient and update."""
    settings, gradients, updates, starts = {}, {}, {}, []

    def weights(optimiser):
        return [weight for group in optimiser.param_groups for weight in group["params"]]

    def joined(tensors):
        return torch.cat([tensor.detach().flatten() for tensor in tensors]).double()

    def before(optimiser, *_):
        starts.append(joined(weights(optimiser)))
        turn, group = str(len(starts)), optimiser.param_groups[0]
        gradients[turn] = joined(weight.grad for weight in weights(optimiser) if weight.grad is not None).norm()
        settings.update({f"{turn} {key}": group[key] for key in ("lr", "eps", "weight_decay")})
        settings.update({f"{turn} beta{number}": beta for number, beta in enumerate(group["betas"], 1)})

    def after(optimiser, *_):
        updates[str(len(starts))] = (joined(weights(optimiser)) - starts[-1]).norm()

    with register_optimizer_step_pre_hook(before), register_optimizer_step_post_hook(after):
        losses = training.step(step)
    return {"losses": losses, "optimisers": settings, "gradients": gradients, "updates": updates}


def changes(old, new):
    """A line for each number that differs by more than rounding."""
    lines = []
    for kind, tolerance in TOLERANCES.items():
        before, now = old.get(kind, {}), new.get(kind, {})
        for name in before | now:
            allowed = GRADIENT_PENALTIES.get(name, tolerance)
            # A missing number is NaN, which is close to nothing.
            if not math.isclose(before.get(name, math.nan), now.get(name, math.nan), rel_tol=allowed):
                lines.append(f"  {kind}, {name}: was {before.get(name)}, is {now.get(name)}")
    return lines


def refusal(name, old, new):
    """Why the new entry may not replace the old one, or None if it may."""
    same_code = all(old[key] == new[key] for key in ("objective", "version", "earlier versions"))
    if not same_code or not changes(old, new):
        return None
    remedy = f"Undo the change, or raise the stage's `version` in registry.yaml and run `{REWRITE}`."
    if old["id"] != new["id"]:
        remedy += f" Its id has changed too: if a new setting is the only cause, delete its entry from {FILE.name}."
    return "\n".join(
        [f"{name} computes something else, and is still version {old['version']}.", *changes(old, new), remedy]
    )


def fault(name, old, new):
    """What is wrong with the stored entry, or None."""
    if old is None:
        return f"{name} has no golden entry. Run `{REWRITE}`."
    if refused := refusal(name, old, new):
        return refused
    if old["id"] != new["id"]:
        return f"{name} has a new id, so its stored runs are no longer found. If that is meant, run `{REWRITE}`."
    return None


def rewrite(file, entries):
    """Store the entries, or fail with the reasons. Numbers that still hold stay, so that rounding makes no diff."""
    stored = json.loads(file.read_text())
    shared = [name for name in entries if name in stored]
    if refusals := [refused for name in shared if (refused := refusal(name, stored[name], entries[name]))]:
        pytest.fail("\n\n".join([*refusals, f"{file.name} is left as it was."]), pytrace=False)
    entries = dict(entries)
    for name in shared:
        if not changes(stored[name], entries[name]):
            entries[name] = entries[name] | {kind: stored[name][kind] for kind in TOLERANCES if kind in stored[name]}
    blocks = []
    for name in sorted(entries):
        lines = ",\n".join(f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in entries[name].items())
        blocks.append(f"  {json.dumps(name)}: {{\n{lines}\n  }}")
    file.write_text("{\n" + ",\n".join(blocks) + "\n}\n")
