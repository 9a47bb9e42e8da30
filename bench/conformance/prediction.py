"""Checks of `predict`, on a method's last stage after one step."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from safetensors.torch import load_file
from torch import Tensor

from bench.conformance.stages import Subject
from bench.conformance.state import differences, snapshot
from bench.conformance.training import require_finite
from bench.conformance.trial import Fault, Trial
from bench.engine.build import save_weights
from bench.engine.model import Model
from bench.engine.predictor import Predictor
from bench.errors import BenchError, some

ODD_SIZE = (37, 75)


def trained(subject: Subject) -> Trial:
    trial = Trial(subject.config)
    trial.run(trial.steps[:1])
    return trial


def close(found: Tensor, expected: Tensor, share: float) -> bool:
    """Whether they agree within a share of the output's spread, which is tiny so early in training, plus rounding."""
    return bool((found - expected).abs().mean() <= share * expected.std() + 1e-6 * expected.abs().max())


def independent_of_batch(subject: Subject) -> None:
    trial = trained(subject)
    view, before = trial.view(), snapshot(trial.objective)
    first = trial.predict(view, 0, 1)
    require_finite("output of", {"`predict`": first})
    if changed := differences(before, snapshot(trial.objective)):
        raise Fault(f"Predicting changes {some(changed)}, so a score would depend on the order of the test images.")
    # Another batch size can take other kernels, and so rounds differently.
    if not close(trial.predict(view, 0, 2)[0], first[0], 1e-4) or not close(trial.predict(view, 1)[0], first[1], 0.02):
        raise Fault("An image's output depends on the rest of its batch, or on random numbers.")


def stored_weights(subject: Subject) -> None:
    trial, loaded = trained(subject), Trial(subject.config)
    with TemporaryDirectory() as folder:
        path = Path(folder, "weights.safetensors")
        save_weights(trial.objective, path)
        loaded.objective.load_state_dict(load_file(path))
    view = trial.view()
    if not close(loaded.predict(view, 0), trial.predict(view, 0), 1e-4):
        raise Fault(
            "Loaded from its weights file, it predicts something else. All that `predict` needs must be a parameter "
            "or a persistent buffer."
        )


def odd_sizes(subject: Subject) -> None:
    """Run it as `bench translate` and `bench predict` do: at its own size, and on the photo's pixels."""
    objective = Trial(subject.config).objective
    random = np.random.default_rng(0)
    photo, depth_m = random.integers(256, size=(*ODD_SIZE, 3), dtype=np.uint8), random.uniform(2, 80, ODD_SIZE)
    for full_resolution in False, True:
        try:
            Model(Predictor(subject.config, objective, full_resolution))(photo, depth_m)
        except BenchError as error:
            raise Fault(f"{error} `predict` should return a map of its input's size.") from error
