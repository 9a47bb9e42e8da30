"""Parameter counts at the papers' sizes, grouped by where the expected count comes from."""

import pytest
import torch

from bench.api import Setup
from bench.engine.build import build
from bench.nn.adversarial import patch_critic
from bench.nn.generator import ResnetGenerator
from bench.tasks import TaskNetwork


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


# Counted on the official modules.
OFFICIAL = [
    ("cyclegan", {}, {"to_target": 11_378_179, "target_critic": 2_764_737}),
    ("pix2pix", {}, {"generator": 54_413_955, "critic": 2_768_705}),
    ("pix2pix", {"size": "128x128"}, {"generator": 41_828_995}),
    ("pix2pix", {"size": "192x640"}, {"generator": 29_244_035}),
    ("cut", {}, {"generator": 11_378_179, "critic": 2_764_737, "heads": 560_384}),
    ("stylegan2", {}, {"generator": 24_767_458, "critic": 24_001_089}),
    ("stylegan2", {"mapping_layers": 2}, {"generator": 23_191_522}),
    ("stylegan2", {"mapping_layers": 2, "size": "128x128"}, {"generator": 22_949_277, "critic": 23_882_369}),
    ("stylegan2", {"mapping_layers": 2, "size": "64x64"}, {"generator": 22_243_608, "critic": 23_407_361}),
    ("source-only", {}, {"net": 54_564_676, "net.encoder": 4_657_985}),
    ("source-only", {"task": "segmentation"}, {"net": 54_718_225}),
    ("source-only", {"width": 32}, {"net": 13_651_908}),
    ("source-only", {"width": 16}, {"net": 3_418_372}),
    ("source-only", {"width": 8}, {"net": 857_316}),
    ("t2net", {}, {"to_target": 3_121_220, "image_critic": 2_765_570, "feature_critic": 126_092_802}),
]
# Worked out from the layers of PyTorch's DCGAN example.
DERIVED = [("dcgan", {}, {"generator": 3_576_704, "critic": 2_765_568})]
# Our own designs, or our reading of what a paper leaves open. They show a change, and prove no match with a paper.
SNAPSHOTS = [
    ("dabgan", {}, {"to_target": 23_151_112}),
    ("dabgan", {"ablation": "no-attention"}, {"to_target": 22_756_358}),
    ("dabgan", {"ablation": "no-depth"}, {"to_target": 11_575_556}),
    ("dabgan", {"ablation": "no-both"}, {"to_target": 11_378_179}),
    ("depth-affine", {}, {"to_target": 83_405}),
    ("dcgan", {"size": "128x128"}, {"generator": 3_608_000, "critic": 2_796_928}),
    ("cogan", {}, {"generators": 3_579_776, "critics": 2_768_640}),
    ("grl", {}, {"domain_head": 131_585}),
]


@pytest.mark.parametrize(("method", "given", "expected"), OFFICIAL + DERIVED + SNAPSHOTS)
def test_last_stage(plan_of, method, given, expected):
    config = plan_of(method, preset="paper", **given).jobs[-1].config
    with torch.device("meta"):
        objective = build(config)
    assert {name: count(objective.get_submodule(name)) for name in expected} == expected


def test_shared_networks_have_the_official_counts(plan_of):
    contrast, setup = plan_of("dacl", preset="paper").jobs[1].config, Setup((192, 640), 1, {}, False, True)
    with torch.device("meta"):
        assert count(build(contrast).query.head) == 131_328
        assert count(ResnetGenerator(64, 6)) == 7_837_699
        assert count(patch_critic(64, channels=4)) == 2_765_761
        assert patch_critic(64)(torch.empty(1, 3, 192, 640)).shape == (1, 1, 22, 78)
        for outputs, expected in (13, 54_732_988), (14, 54_747_885):
            assert count(TaskNetwork(setup, outputs, width=64, backbone="unet", pretrained=False)) == expected


def test_the_paper_preset_s_schedules(plan_of):
    steps = {job.config.name: job.config.steps for job in plan_of("gasda-dacl", preset="paper").jobs}
    epochs_and_batch = {"style": (10, 4), "contrast-source": (20, 8), "depth-target": (20, 8), "joint": (40, 4)}
    assert all(steps[name] == epochs * 22_600 / batch for name, (epochs, batch) in epochs_and_batch.items())
