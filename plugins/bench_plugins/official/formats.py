"""Where the official state dicts keep each layer of our networks."""

from dataclasses import replace

from bench.importing import Network, Settings, Tensors

# Within a block: our layer, and theirs.
RESIDUAL = {"0.1": "1", "1": "2", "3.1": "5", "4": "6"}
DOWN = {str(index): str(index) for index in range(6)}
UP = {"0.1": "1", "1": "2", "2": "3", "3": "4", "4": "5", "5": "6"}
CONTEXT = {f"branches.{index}.1": f"layer{index}.1" for index in range(3)} | {
    "merge.0": "norm1",
    "merge.1": "nonlinearity",
    "merge.2.1": "branch1x1.1",
    "merge.3": "norm2",
    "activation": "nonlinearity",
}


def within(ours: str, theirs: str, layers: dict[str, str]) -> dict[str, str]:
    return {f"{ours}.{our}": f"{theirs}.{their}" for our, their in layers.items()}


def measure_generator(tensors: Tensors) -> Settings:
    blocks = sum(key.endswith(".conv_block.1.weight") for key in tensors)
    return {"width": len(tensors["model.1.weight"]), "blocks": blocks}


def generator_layers(width: int, blocks: int) -> dict[str, str]:
    layers = {"logits.0.0.1": "model.1", "logits.0.1": "model.2", f"logits.{blocks + 6}.1": f"model.{blocks + 17}"}
    for ours, theirs in (1, 4), (2, 7), (blocks + 4, blocks + 10), (blocks + 5, blocks + 13):
        layers |= within(f"logits.{ours}", "model", {"0": str(theirs), "1": str(theirs + 1)})
    for block in range(blocks):
        layers |= within(f"logits.{block + 3}.body", f"model.{block + 10}.conv_block", RESIDUAL)
    return layers


def measure_unet(tensors: Tensors) -> Settings:
    return {"width": len(tensors["conv1.1.weight"])}


def unet_layers(width: int) -> dict[str, str]:
    layers = {"encoder.activation": "conv1.3"} | within("encoder.levels.0", "conv1", {"0.1": "1", "1": "2", "2": "3"})
    layers |= within("decoder.centre.3", "center.3.model", UP)
    for index in range(3):
        layers |= within(f"encoder.levels.{index + 1}", f"conv{index + 2}.model", DOWN)
        layers |= within(f"decoder.centre.{index}", f"center.{index}", CONTEXT)
        layers |= within(f"decoder.ups.{index}", f"deconv{4 - index}.model", UP)
    return layers | {f"decoder.heads.{index}.1": f"output{4 - index}.model.1" for index in range(4)}


# Older CycleGAN files hold instance-norm statistics, which that code drops when it loads them.
GENERATOR = Network(
    "a CycleGAN ResNet generator for RGB, with instance norm and no dropout",
    measure_generator,
    generator_layers,
    ignored=("running_mean", "running_var"),
)
GENERATOR_WITH_STATISTICS = replace(GENERATOR, description="a GASDA generator with running statistics", ignored=())
DEPTH_NETWORK = Network("a GASDA depth network with 1 output", measure_unet, unet_layers)
SEGMENTATION_NETWORK = replace(DEPTH_NETWORK, description="a DACL segmentation network with 14 outputs")
