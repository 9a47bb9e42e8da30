"""The checkpoints of the papers' own code, for `bench import`. docs/import.md describes them."""

from bench.importing import Importer
from bench_plugins.official import formats

CYCLEGAN = Importer(
    objective="bench_plugins.official.objectives:Translator",
    size=(256, 256),
    roles={"G_A": ("to_target", formats.GENERATOR)},
    unused=("G_B", "D_A", "D_B", "G_Src", "G_Tgt"),
    settings={"running_statistics": False},
)

# The official suffix names the domain whose images were translated for a network, and ours the look that it is fed.
GASDA = Importer(
    objective="bench_plugins.official.objectives:TwoPathDepth",
    size=(192, 640),
    roles={
        "G_Depth_S": ("target_net", formats.DEPTH_NETWORK),
        "G_Depth_T": ("source_net", formats.DEPTH_NETWORK),
        "G_Tgt": ("to_source", formats.GENERATOR_WITH_STATISTICS),
    },
    unused=("G_Src", "D_Src", "D_Tgt"),
    settings={"running_statistics": True, "max_depth": 655.35},
)

DACL = Importer(
    objective="bench_plugins.official.objectives:Segmentation",
    size=(192, 640),
    roles={"Seg_S": ("net", formats.SEGMENTATION_NETWORK)},
    unused=("G_Src",),
    settings={
        "tanh_logits": True,
        # The class of each output. The eleventh is the official Tree.
        "classes": [
            "car", "building", "guard_rail", "misc", "pole", "road", "sky", "terrain",
            "traffic_light", "traffic_sign", "vegetation", "truck", "van", "vegetation",
        ],
    },
)  # fmt: skip
