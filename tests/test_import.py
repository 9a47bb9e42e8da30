"""The references here are forward passes over the official keys, which make up each tensor when it is first read."""

import hashlib
import os

import pytest
import torch
import torch.nn.functional as F

from bench import load as load_model
from bench.data import demo
from bench.engine.build import load
from bench.pipeline import evaluation
from bench.pipeline.session import Session
from bench.schema.data import KITTI_CLASSES
from bench.store import Store

IMAGE = torch.rand(2, 3, 96, 112, generator=torch.Generator().manual_seed(0)) * 2 - 1
OFFICIAL_CLASSES = [
    "car", "building", "guard_rail", "misc", "pole", "road", "sky", "terrain",
    "traffic_light", "traffic_sign", "tree", "truck", "van", "vegetation",
]  # fmt: skip


class Reference:
    def __init__(self, seed):
        self.state, self.random = {}, torch.Generator().manual_seed(seed)

    def tensor(self, key, *shape, centre=0.0, spread=0.3):
        return self.state.setdefault(key, centre + spread * (2 * torch.rand(shape, generator=self.random) - 1))

    def conv(self, x, name, outputs, kernel=3, bias=False, reflect=True, stride=1, dilation=1):
        spread = 2 / (x.shape[1] * kernel**2) ** 0.5
        weight = self.tensor(f"{name}.weight", outputs, x.shape[1], kernel, kernel, spread=spread)
        x = F.pad(x, [dilation * (kernel // 2)] * 4, "reflect" if reflect else "constant")
        return F.conv2d(x, weight, self.tensor(f"{name}.bias", outputs) if bias else None, stride, 0, dilation)

    def double(self, x, name, outputs):
        weight = self.tensor(f"{name}.weight", x.shape[1], outputs, 3, 3, spread=x.shape[1] ** -0.5)
        return F.conv_transpose2d(x, weight, self.tensor(f"{name}.bias", outputs), 2, 1, 1)

    def running(self, x, name, *affine):
        self.state[f"{name}.num_batches_tracked"] = torch.tensor(7)
        mean, variance = (
            self.tensor(f"{name}.running_{k}", x.shape[1], centre=c) for k, c in (("mean", 0), ("var", 1))
        )
        return F.batch_norm(x, mean, variance, *affine)

    def batch_norm(self, x, name):
        scale, shift = self.tensor(f"{name}.weight", x.shape[1], centre=1), self.tensor(f"{name}.bias", x.shape[1])
        return self.running(x, name, scale, shift)

    def prelu(self, x, name):
        return F.prelu(x, self.state.setdefault(f"{name}.weight", torch.tensor([0.4])))

    def generator(self, x, running, width=4, blocks=2):
        def norm(x, name):
            return self.running(x, name) if running else F.instance_norm(x)

        x = norm(self.conv(x, "model.1", width, 7, True), "model.2").relu()
        for at, k in (4, 2), (7, 4):
            x = norm(self.conv(x, f"model.{at}", k * width, 3, True, False, 2), f"model.{at + 1}").relu()
        for block in (f"model.{10 + index}.conv_block" for index in range(blocks)):
            y = norm(self.conv(x, f"{block}.1", 4 * width, 3, True), f"{block}.2").relu()
            x = x + norm(self.conv(y, f"{block}.5", 4 * width, 3, True), f"{block}.6")
        for at, k in (10 + blocks, 2), (13 + blocks, 1):
            x = norm(self.double(x, f"model.{at}", k * width), f"model.{at + 1}").relu()
        return self.conv(x, f"model.{17 + blocks}", 3, 7, True).tanh()

    def unet(self, x, outputs, width=4):
        def activate(x, block, at):
            return self.prelu(self.batch_norm(x, f"{block}.{at}"), f"{block}.{at + 1}")

        def up(x, block, middle, last):
            x = activate(self.conv(x, f"{block}.1", middle), block, 2)
            return activate(self.double(x, f"{block}.4", last), block, 5)

        maps = [F.avg_pool2d(activate(self.conv(x, "conv1.1", width, 7), "conv1", 2), 2)]
        for block, k in ("conv2.model", 2), ("conv3.model", 4), ("conv4.model", 8):
            x = activate(self.conv(maps[-1], f"{block}.0", k * width, reflect=False), block, 1)
            maps.append(F.avg_pool2d(activate(self.conv(x, f"{block}.3", k * width, reflect=False), block, 4), 2))
        x = maps.pop()
        for block in "center.0", "center.1", "center.2":
            y = torch.cat([self.conv(x, f"{block}.layer{i}.1", 8 * width, dilation=2 * i + 1) for i in range(3)], 1)
            y = self.prelu(self.batch_norm(y, f"{block}.norm1"), f"{block}.nonlinearity")
            y = self.batch_norm(self.conv(y, f"{block}.branch1x1.1", 8 * width), f"{block}.norm2")
            x = self.prelu(x + y, f"{block}.nonlinearity")
        x, coarser = up(x, "center.3.model", 8 * width, 4 * width), []
        for level, skip, k in (4, 0.1, 8), (3, 0.05, 4), (2, 0.01, 2):
            x = torch.cat([x, skip * maps.pop(), *coarser], 1)
            coarser = [F.interpolate(self.conv(x, f"output{level}.model.1", outputs).tanh(), scale_factor=2)]
            x = up(x, f"deconv{level}.model", k * width, k * width // 4)
        return self.conv(torch.cat([x, *coarser], 1), "output1.model.1", outputs, 7).tanh()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, network, *arguments, image=IMAGE, **sizes):
    """Write a random network's file, and return its output."""
    reference = Reference(seed=sum(name.encode()))
    output = getattr(reference, network)(image, *arguments, **sizes)
    torch.save(reference.state, name)
    return output


def rewrite(name, change, **options):
    torch.save(change(torch.load(name, weights_only=True)), name, **options)


GASDA = ["1_net_G_Depth_S.pth", "1_net_G_Depth_T.pth", "1_net_G_Tgt.pth"]


@pytest.fixture
def gasda_depth():
    translated = save(GASDA[2], "generator", True)
    mean = (save(GASDA[0], "unet", 1) + save(GASDA[1], "unet", 1, image=translated, width=6)) / 2
    return (mean + 1) / 2 * 655.35


def predicted(results):
    store = Store(results)
    (folder,) = store.stages()
    with torch.no_grad():
        return load(folder.config(), store).eval().predict({"image": IMAGE})


@pytest.mark.parametrize("name", ["latest_net_G_A.pth", "latest_net_G.pth", "horse2zebra.pth"])
def test_a_translator_gives_the_official_output(bench, results, name):
    expected = save(name, "generator", False, blocks=3)
    assert "not scored" in bench("import", "CycleGAN", name).stderr
    torch.testing.assert_close(predicted(results), expected, atol=1e-4, rtol=0)


def test_old_cyclegan_statistics_are_dropped_as_its_own_code_drops_them(bench, results):
    old = Reference(0)
    old.generator(IMAGE, running=True)
    state = {f"module.{key}": value for key, value in old.state.items() if "num_batches" not in key}
    torch.save(state, "latest_net_G.pth", _use_new_zipfile_serialization=False)
    bench("import", "cyclegan", "latest_net_G.pth")
    torch.testing.assert_close(predicted(results), old.generator(IMAGE, running=False), atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", ["gasda", "gasda-dacl"])
def test_depth_is_the_official_mean_of_two_paths(bench, results, gasda_depth, method, tmp_path):
    (tmp_path / "1_net_D_Src.pth").touch()
    assert "not read: 1_net_D_Src.pth" in bench("import", method, "1_net_D_Src.pth", *reversed(GASDA)).stderr
    torch.testing.assert_close(predicted(results), gasda_depth, atol=1e-4 * 655.35 / 2, rtol=0)
    (folder,) = Store(results).stages()
    assert folder.run().imported == {name: hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() for name in GASDA}
    assert folder.config().params.items() >= {"max_depth": 655.35, "running_statistics": True}.items()


def test_segmentation_merges_trees_into_vegetation(bench, results):
    outputs = dict(zip(OFFICIAL_CLASSES, save("best_net_Seg_S.pth", "unet", 14).unbind(1), strict=True))
    outputs["vegetation"] = torch.maximum(outputs["vegetation"], outputs["tree"])
    bench("import", "dacl", "best_net_Seg_S.pth")
    expected = torch.stack([outputs[name] for name in KITTI_CLASSES], 1)
    torch.testing.assert_close(predicted(results), expected, atol=1e-4, rtol=0)


def test_load_gives_the_imported_weights_at_their_scored_size(bench, results):
    save("best_net_Seg_S.pth", "unet", 14)
    bench("import", "dacl", "best_net_Seg_S.pth")
    model, store = load_model("dacl", results=results), Store(results)
    assert not model.full_resolution
    torch.testing.assert_close(model.predictor.objective.state_dict(), load(model.config, store).state_dict())


def test_the_id_follows_contents_and_roles_but_not_names(bench, results, gasda_depth):
    save(GASDA[1], "unet", 1)
    bench("import", "gasda", *GASDA)
    os.rename(GASDA[0], "a.pth")
    bench("import", "gasda", "g_depth_s=a.pth", *GASDA[1:])
    assert len(Store(results).stages()) == len(Store(results).entries()) == 1
    bench("import", "gasda", "G_Depth_T=a.pth", f"G_Depth_S={GASDA[1]}", GASDA[2])
    assert len(Store(results).stages()) == 2


def test_it_is_scored_and_tabled_like_any_run(bench, results, gasda_depth):
    assert "imported weights" in bench("import", "gasda", *GASDA, "--test", "demo").stdout
    store = Store(results)
    entry, stereo = sorted(store.entries(), key=lambda entry: entry.benchmark)
    assert (entry.preset, entry.benchmark, stereo.benchmark) == ("imported", "kitti-depth", "kitti-stereo")
    bench("table", "kitti-depth", "--protocol", "no-crop")
    assert {score.protocol for score in store.scores(store.stored(entry))} == {"default", "no-crop"}
    save(GASDA[0], "unet", 1, width=2)
    table = bench("import", "gasda", *GASDA, "--test", "demo").stdout
    assert all(each.stages[-1] in table for each in store.entries())


def test_a_registered_test_set_is_enough(bench, results):
    bench("data", "add", "kitti-semantics", demo.ensure("kitti-semantics", (48, 160), 2, 2))
    save("best_net_Seg_S.pth", "unet", 14)
    bench("import", "dacl", "best_net_Seg_S.pth")
    (entry,) = Store(results).entries()
    assert (entry.test.name, entry.data["source"].name) == ("kitti-semantics", "vkitti")
    assert 0 <= Store(results).scores(entry)[0].metrics["miou"] <= 100


def test_a_translator_is_scored_on_the_test_images_alone(bench, results):
    save("latest_net_G_A.pth", "generator", False)
    bench("import", "cyclegan", "latest_net_G_A.pth", "--test", "demo")
    (entry,) = Store(results).entries()
    assert Store(results).scores(entry) and evaluation.reopen(Session(results), entry)[1].reference


@pytest.fixture
def refused(bench, results, gasda_depth):
    def run(*arguments):
        message = bench("import", *arguments, fails=True).stderr
        assert not results.exists()
        return message

    return run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gasda", *GASDA[:2]], "No file is given for G_Tgt"),
        (["gasda", *GASDA, "other.pth"], "other.pth does not tell which network"),
        (["gasda", *GASDA, "G_Tgt=other.pth"], "Both 1_net_G_Tgt.pth and other.pth are given as G_Tgt"),
        (["gasda", *GASDA[:2], "G_Trg=other.pth"], "Unknown role 'G_Trg'"),
        (["gasda", *GASDA[:2], "G_Tgt=absent.pth"], "absent.pth is not there"),
        (["gasda", "."], "is a folder"),
        (["gasda", *GASDA[:2], "G_Tgt=other.pth"], "it lacks model.2.running_mean"),
        (["gasda", *GASDA[1:], "G_Depth_S=other.pth"], "depth network with 1 output: it has no conv1.1.weight"),
        (["gasda", *GASDA[1:], f"G_Depth_S={GASDA[1]}"], "the same file for G_Depth_T as for G_Depth_S"),
        (["gasda", *GASDA, "--test", "nowhere"], "nowhere"),
        (["dacl", GASDA[0]], "with 14 outputs: deconv3.model.1.weight has the shape [16, 17, 3, 3], not [16, 30,"),
        (["dacl", *GASDA, "--task", "depth"], "gasda-dacl (depth)"),
        (["cyclegan", GASDA[2]], "No file is given for G_A"),
        (["dcgan", "other.pth"], "dcgan imports no checkpoints"),
    ],
)
def test_wrong_files_are_named(refused, arguments, message):
    save("other.pth", "generator", False)
    assert message in refused(*arguments)


class Code:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state | {"extra": Code()}, "holds pickled code"),
        (lambda state: torch.nn.Linear(1, 1), "holds pickled code (torch.nn.modules.linear.Linear)"),
        (lambda state: {"epoch": 3, "model": state}, "epoch, model, which are not tensors"),
        (lambda state: list(state.values()), "no named tensors"),
        (lambda state: state | {"down0.0.weight": torch.zeros(1)}, "it also holds down0.0.weight"),
        (lambda state: state | {"conv1.1.weight": torch.zeros(20_000, 3, 7, 7)}, "not [20000]"),
        (lambda state: state | {"conv1.2.bias": torch.full((4,), torch.nan)}, "NaN or infinity in conv1.2.bias"),
        (lambda state: state | {"conv1.3.weight": torch.ones(1)}, "conv1.3.weight differs"),
    ],
)
def test_wrong_contents_are_named(refused, change, message):
    rewrite(GASDA[0], change)
    assert message in refused("gasda", *GASDA)
    assert not os.path.exists("ran")


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("share", [0, 0.001, 0.02, 0.9])
def test_a_truncated_file_is_named(refused, zipped, share):
    rewrite(GASDA[1], dict, _use_new_zipfile_serialization=zipped)
    os.truncate(GASDA[1], int(share * os.path.getsize(GASDA[1])))
    assert "is cut short" in refused("gasda", *GASDA)
