import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from bench.cli import main
from bench.engine import trainer
from bench.engine.stepper import Stepper
from bench.store import Store

PHOTOS = Path(__file__).parent / "format1" / "photos"
# The rate falls from step 3, the pool is full from step 2, and the critics step on every third.
SETTINGS = ["steps=6", "size=32x32", "width=2", "blocks=1", "pool=2", "d_every=3"]


def arguments(photos):
    data = ["--source", str(photos / "clear"), "--target", str(photos / "foggy")]
    return ["train", "cyclegan", *data, "--preset=tiny", "--device=cpu", *(f"--set={one}" for one in SETTINGS)]


@pytest.fixture
def photos(tmp_path):
    return shutil.copytree(PHOTOS, tmp_path / "photos")


@pytest.fixture
def command(photos):
    """A CycleGAN of six steps on the test's own copy of a few photos."""
    return arguments(photos)


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory, small_demo):
    """The stage that `command` gives when nothing goes wrong."""
    results = tmp_path_factory.mktemp("unbroken")
    result = CliRunner().invoke(main, ["--results", str(results), *arguments(PHOTOS)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return Store(results).stages()[0]


@pytest.fixture
def before_step():
    """A block in which every step is saved, and `act(stepper)` runs before the given one."""

    @contextmanager
    def block(step, act):
        def call(self, batch, number, original=Stepper.__call__):
            if number == step:
                act(self)
            return original(self, batch, number)

        with (
            patch.object(Stepper, "__call__", call),
            patch.multiple(trainer, CHECKPOINT_SECONDS=0, CHECKPOINT_SPACING=0),
        ):
            yield

    return block
