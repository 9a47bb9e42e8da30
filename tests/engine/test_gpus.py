"""Choosing, compiling for and freeing a GPU, with torch.cuda's answers made up."""

import gc
import weakref
from types import SimpleNamespace

import pytest
import torch
from torch._inductor import config as inductor

from bench.engine import checkpoint, compiling, evaluator, gpus, rehearsal
from bench.engine.build import build
from bench.engine.device import Device
from bench.engine.stepper import Stepper
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.schedule import placement

CPU = Device(torch.device("cpu"))
CU130 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def machine(monkeypatch):
    """Two cards as the driver reports them. PyTorch's own code applies CUDA_VISIBLE_DEVICES."""
    state = SimpleNamespace(cards=[(8, 6), (8, 6)], built=CU130, with_cuda=True, failure=None, opened=[])

    def init():
        if state.failure:
            raise RuntimeError(state.failure)

    answers = {
        "_raw_device_count_nvml": lambda: len(state.cards),
        "device_count": lambda: torch.cuda._device_count_nvml() if state.with_cuda else 0,
        "init": init,
        "get_arch_list": lambda: state.built,
        "get_device_capability": lambda index: state.cards[index],
        "get_device_name": lambda index: "Some Card",
        "set_device": state.opened.append,
        "is_bf16_supported": lambda including_emulation: True,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: state.with_cuda)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return state


@pytest.mark.parametrize(
    ("architecture", "fits", "misfits"),
    [
        ("sm_80", [80, 86, 89], [75, 90]),
        ("sm_86", [86, 89], [80]),
        ("sm_120", [120, 121], [12, 100]),
        ("compute_90", [90, 100, 120], [89]),
        ("sm_100a", [100], [103]),
        ("compute_90a", [90], [100]),
        ("compute_100f", [100, 103], [120]),
    ],
)
def test_which_cards_run_which_code(architecture, fits, misfits):
    assert [card for card in fits + misfits if gpus.runs_on(architecture, card)] == fits


@pytest.mark.parametrize(("card", "built"), [((8, 9), CU130), ((12, 0), ["sm_90", "compute_90"]), ((9, 4), ["gfx942"])])
def test_a_usable_card_is_the_default(machine, card, built):
    machine.cards, machine.built = [card], built
    assert Device.choose() == Device(torch.device("cuda", 0), "bfloat16")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"cards": [(7, 0)]}, "no kernels for GPU 0, Some Card, of compute capability 7.0.*whl/cu126"),
        ({"cards": [(12, 0)], "built": ["sm_80", "sm_90"]}, "capability 12.0.*get-started"),
        ({"failure": "The NVIDIA driver is too old (found version 12040). Please update"}, "12040.*Update.*whl/cu126"),
        ({"with_cuda": False}, "built without CUDA"),
    ],
)
def test_an_unusable_card_is_an_error_unless_the_cpu_is_asked_for(machine, monkeypatch, results, fault, message):
    vars(machine).update(fault)
    with pytest.raises(BenchError, match=f"{message}.*--device cpu"):
        Session(results).default_preset({"source": "vkitti", "target": "kitti"})
    assert Device.choose("cpu") == CPU
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert Device.choose() == CPU


def test_listed_devices_are_checked_and_not_opened(machine, results, plan_of):
    plans = [plan_of("cyclegan")]
    assert placement.choose(Session(results), plans, ("cuda:0", "cuda:1")).devices == ("cuda:0", "cuda:1")
    with pytest.raises(BenchError, match="cuda:2: PyTorch finds 2"):
        placement.choose(Session(results), plans, ("cuda:0", "cuda:2"))
    machine.cards[1] = 6, 1
    with pytest.raises(BenchError, match="no kernels for GPU 1"):
        placement.choose(Session(results), plans, ("cuda:0", "cuda:1"))
    assert not machine.opened


@pytest.fixture
def alive_at_release(monkeypatch):
    """For each emptying of the cache, how many of the parameters that were put on the device still existed."""
    placed, counts = [], []

    def place(self, module, original=Device.place):
        placed.extend(map(weakref.ref, module.parameters()))
        module.itself = [module]  # a reference cycle
        return original(self, module)

    def empty_cache():
        if placed:
            counts.append(sum(parameter() is not None for parameter in placed))

    monkeypatch.setattr(Device, "place", place)
    monkeypatch.setattr(gpus, "torch", SimpleNamespace(cuda=SimpleNamespace(is_initialized=lambda: True)))
    gpus.torch.cuda.empty_cache = empty_cache
    gc.disable()
    yield counts
    gc.enable()


def test_a_rehearsal_leaves_nothing_on_the_card(plan_of, alive_at_release):
    assert rehearsal.seconds_per_step(plan_of("cyclegan", width=2, blocks=1).jobs[0].config, CPU) > 0
    assert alive_at_release == [0]


def test_scoring_leaves_nothing_on_the_card(bench, command, alive_at_release, monkeypatch):
    class Card(Device):
        cuda, label = True, "Some Card"

        def send(self, array):
            return torch.from_numpy(array)

    def evaluate(config, store, device, *rest, original=evaluator.evaluate):
        alive_at_release.clear()
        return original(config, store, Card(device.where), *rest)

    monkeypatch.setattr(evaluator, "evaluate", evaluate)
    bench(*command)
    assert alive_at_release == [0]


def test_a_cpu_records_no_peak_memory(unbroken):
    assert unbroken.run().peak_memory_mb is None


def test_without_a_compiler_the_probe_fails_with_one_notice(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    compiling.works.cache_clear()
    card = SimpleNamespace(cuda=True, where=torch.device("cpu"))
    with inductor.patch({"cpp.cxx": (str(tmp_path / "absent"),)}):
        assert [compiling.compiler_for(card, 5000) for _ in range(2)] == [None, None]
    compiling.works.cache_clear()
    assert capsys.readouterr().err.count("Training without torch.compile") == 1


def test_only_long_stages_on_a_gpu_are_compiled(monkeypatch):
    monkeypatch.setattr(compiling, "works", lambda where: True)
    card = Device(torch.device("cuda", 0))
    chosen = [compiling.compiler_for(*case) for case in [(card, 5000), (card, 4999), (CPU, 5000)]]
    assert chosen == [compiling.compiled, None, None]


@pytest.fixture
def saved(unbroken, tmp_path):
    stepper = Stepper(build(unbroken.config()), unbroken.config().recipe, CPU)
    checkpoint.save(tmp_path / "checkpoint.pt", stepper, checkpoint.Position(1))
    return tmp_path / "checkpoint.pt", stepper


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("torch.Tensor.copy_", torch.AcceleratorError("CUDA error: uncorrectable ECC error encountered")),
        ("torch.optim.Adam.load_state_dict", RuntimeError("CUDA driver error: unknown error")),
        ("torch.load", RuntimeError("DefaultCPUAllocator: can't allocate memory")),
    ],
)
def test_a_fault_of_the_machine_is_not_blamed_on_the_checkpoint(saved, monkeypatch, target, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(target, fail)
    with pytest.raises(RuntimeError) as raised:
        checkpoint.restore(*saved)
    assert raised.value is error


def test_a_checkpoint_of_other_shapes_is_refused(saved):
    state = torch.load(saved[0])
    state["tensors"] = dict.fromkeys(state["tensors"], torch.zeros(1))
    torch.save(state, saved[0])
    with pytest.raises(BenchError, match=r"damaged.*has the shape \[1\]"):
        checkpoint.restore(*saved)
