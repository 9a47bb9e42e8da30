"""A stored run is reused while its stage's `version` stands, so what the stage computes must stand with it.

`pytest tests/methods/test_golden.py --rewrite-golden` rewrites golden.json, after a version is raised or a stage added.
"""

import json

import pytest

from . import golden

STORED = {
    "objective": "module:Class",
    "version": "1",
    "earlier versions": {"style": "1"},
    "id": "a",
    "first losses": {"task": 2.0},
}
OTHER_LOSS = STORED | {"first losses": {"task": 2.01}}


def test_every_built_in_stage_computes_what_its_version_did(request):
    entries = {name: golden.entry(config) for name, config in golden.built_in_stages().items()}
    if request.config.getoption("--rewrite-golden", default=False):
        golden.rewrite(golden.FILE, entries)
    stored = json.loads(golden.FILE.read_text())
    faults = [fault for name, entry in entries.items() if (fault := golden.fault(name, stored.get(name), entry))]
    faults += [f"{name} is no longer a stage. Run `{golden.REWRITE}`." for name in stored if name not in entries]
    if faults:
        pytest.fail("\n\n".join(faults), pytrace=False)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "golden.json"
    path.write_text(json.dumps({"stage": STORED}))
    return path


@pytest.mark.parametrize(
    "entry",
    [
        OTHER_LOSS,
        OTHER_LOSS | {"id": "b"},
        STORED | {"first losses": {"task": 2.0, "new": 0.0}},
        STORED | {"first losses": {}},
        STORED | {"first losses": {"task": float("nan")}},
    ],
)
def test_other_losses_of_the_same_version_fail_and_are_not_stored(file, entry):
    assert "raise the stage's `version`" in golden.fault("stage", STORED, entry)
    with pytest.raises(pytest.fail.Exception, match="still version 1"):
        golden.rewrite(file, {"stage": entry})
    assert json.loads(file.read_text()) == {"stage": STORED}


@pytest.mark.parametrize("raised", [{"version": "2"}, {"earlier versions": {"style": "2"}}])
def test_a_raised_version_fails_until_it_is_stored(file, raised):
    entry = OTHER_LOSS | raised | {"id": "b"}
    assert golden.REWRITE in golden.fault("stage", STORED, entry)
    golden.rewrite(file, {"stage": entry})
    assert json.loads(file.read_text()) == {"stage": entry}


def test_a_stage_without_an_entry_fails():
    assert "no golden entry" in golden.fault("stage", None, STORED)


def test_rounding_neither_fails_nor_moves_the_stored_numbers(file):
    entry = STORED | {"first losses": {"task": 2.000001}}
    assert golden.fault("stage", STORED, entry) is None
    golden.rewrite(file, {"stage": entry})
    assert json.loads(file.read_text()) == {"stage": STORED}
