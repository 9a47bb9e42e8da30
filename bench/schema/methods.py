"""Tasks, presets, stages and methods, as a registry file declares them."""

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from bench.schema.base import ImportPath, Name, Schema

Domain = Literal["source", "target"]
DOMAINS: tuple[Domain, Domain] = ("source", "target")
Kind = Literal["image", "depth", "classes"]
"""What is predicted: a photo, metres, or a class for each pixel."""
TRUTH: dict[Kind, str | None] = {"image": None, "depth": "depth", "classes": "label"}
Settings = dict[str, JsonValue]
Share = Annotated[float, Field(ge=0, le=1)]
Momentum = Annotated[float, Field(ge=0, lt=1)]
Pixels = Annotated[int, Field(ge=32, le=4096, multiple_of=16)]


class Recipe(Schema):
    """The settings that the trainer acts on. A stage's other settings go to its objective."""

    size: tuple[Pixels, Pixels]
    """Height and width of the network's input."""
    test_size: tuple[Pixels, Pixels] | None = None
    """The size at which it is scored, if that is not `size`."""
    batch: PositiveInt = 1
    micro_batch: PositiveInt | None = None
    """Split the batch into pieces of this size and add up their gradients."""
    steps: NonNegativeInt | None = None
    epochs: NonNegativeFloat = 0
    """Sets the length where `steps` does not."""
    epoch: PositiveInt | None = None
    """Samples in an epoch; by default, the frames of the larger domain."""
    lr_scale: PositiveFloat = 1
    hold: Share = 1
    """The share of training before the learning rate starts to fall linearly to zero."""
    halve_at: tuple[Share, ...] = ()
    margin: NonNegativeInt = 0
    """Images are resized to `size` plus this, then cropped."""
    crop: Literal["random", "centre"] = "random"
    flip: bool = True
    jitter: Share = 0
    """Half of the samples get brightness, contrast and saturation factors from 1 - jitter to 1."""
    rotate: NonNegativeFloat = 0
    """Half of the samples turn by up to this many degrees. Stereo pairs never do."""
    rare_class_temperature: PositiveFloat | None = None
    """Draw source frames by the classes in their labels. The lower it is, the more the rare classes are preferred."""

    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    weight_decay: NonNegativeFloat | None = None
    """In place of the objective's own."""
    sgd_momentum: Momentum = 0.9
    warm_up: NonNegativeFloat = 0
    """The share of training over which a factor on the scheduled rate rises from zero to one."""
    schedule: Literal["linear", "poly", "cosine"] | None = None
    """How the rate falls to zero over the whole of training, in place of `hold` and `halve_at`."""
    poly_power: PositiveFloat = 0.9
    clip: PositiveFloat | None = None
    """The largest norm of one optimiser's gradients."""
    backbone_lr_scale: NonNegativeFloat = 1
    """Multiplies the rate of the modules that are marked with `bench.api.as_backbone`."""
    ema: Momentum = 0
    """The decay of an average of the weights, which is then what is stored and scored."""

    validate_every: NonNegativeInt = 0
    """Steps between validations; 0 for none."""
    validate_on: Literal["auto", "source", "matches", "target"] = "auto"
    """Held-out source labels, the target's stereo matches, or the target's labels, which `auto` never is."""
    keep: Literal["last", "best"] = "last"
    """Which weights are stored: the last, or those with the best validation."""

    @field_validator("weight_decay", "schedule", "clip", "rare_class_temperature", mode="before")
    @classmethod
    def _none_by_name(cls, value: Any) -> Any:
        """Let a command line, which has only text, take back what a method sets."""
        return None if value in ("none", "null") else value

    @field_validator("warm_up")
    @classmethod
    def _is_a_share(cls, value: float) -> float:
        if value > 1:
            raise ValueError("it is a share of training, so divide the steps of warm-up by all steps")
        return value

    def idle(self) -> dict[str, str]:
        """The settings that others leave without effect, each with the value of another that it needs."""
        needs = {
            "sgd_momentum": ("optimiser=sgd", self.optimiser == "sgd"),
            "poly_power": ("schedule=poly", self.schedule == "poly"),
            "hold": ("schedule=none", self.schedule is None),
            "halve_at": ("schedule=none", self.schedule is None),
        }
        return {name: needed for name, (needed, met) in needs.items() if not met}


IMPLIED_RECIPE: Settings = {
    "test_size": None, "batch": 1, "micro_batch": None, "steps": None, "epochs": 0, "epoch": None, "lr_scale": 1,
    "hold": 1, "halve_at": [], "margin": 0, "crop": "random", "flip": True, "jitter": 0, "rotate": 0,
    "optimiser": "adam", "weight_decay": None, "sgd_momentum": 0.9, "warm_up": 0, "schedule": None, "poly_power": 0.9,
    "clip": None, "backbone_lr_scale": 1, "ema": 0, "validate_every": 0, "validate_on": "auto", "keep": "last",
    "rare_class_temperature": None,
}  # fmt: skip
"""What a stage's id leaves out. Never change a value. A new setting is added with the value that does nothing."""


class Task(Schema):
    kind: Kind = "image"
    source: Name
    target: Name
    """The registered datasets that stand in for --source and --target."""
    truth: str | None = None
    """The source field that supervised stages read. It and the kind each follow from the other."""
    like: Name | None = None
    """A task whose methods serve this one too, and whose kind, truth and settings it starts from."""
    classes: Name | None = None
    """The class set to train on, if not the source's own."""
    settings: Settings = Field(default_factory=dict)
    """Given to supervised stages."""

    @model_validator(mode="before")
    @classmethod
    def _kind_and_truth(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.keys() & {"kind", "truth"}:
            kind = next((kind for kind, truth in TRUTH.items() if truth == fields.get("truth")), "image")
            truth = next((truth for kind, truth in TRUTH.items() if kind == fields.get("kind")), None)
            return {"kind": kind, "truth": truth} | fields
        return fields

    def dataset(self, domain: Domain) -> str:
        return self.source if domain == "source" else self.target

    @property
    def tested_on(self) -> Domain:
        """A translator is given held-out pictures of the source, and an adapted model those of the target."""
        return "target" if self.truth else "source"


class Defaults(Schema):
    """What commands take where the user names nothing. The built-in plugin declares them."""

    demo_preset: Name = "none"
    """For generated scenes alone, and for `bench plugin check`."""
    cpu_preset: Name = "none"
    full_preset: Name = "none"
    """For real data on a GPU, and for weights that were trained elsewhere."""
    unchanged: Name = "none"
    """The method that returns its input, which is the control of a stress test."""
    stress_translator: Name = "none"


class DemoData(Schema):
    size: tuple[PositiveInt, PositiveInt]
    train: PositiveInt
    test: PositiveInt


class Preset(Schema):
    description: str
    demo: DemoData
    light: bool = False
    """Its networks gain almost nothing from a second thread, so on a CPU its stages train side by side."""
    budgets: dict[Name, Settings] = Field(default_factory=dict)
    """Each replaces settings of the stages that name it."""


class Annotator(Schema):
    """A frozen model that makes fields from a frame's picture."""

    load: ImportPath
    """Takes the model's folder and a torch device, and returns a function from a uint8 photo to each field's map."""
    fields: tuple[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")], ...] = Field(min_length=1)
    version: int = 1
    """Raise it when it makes other maps from the same weights."""


class Stage(Schema):
    objective: ImportPath
    version: int = 1
    """Raise it when the objective computes something else from the same settings."""
    budgets: tuple[Name, ...] = ()
    reads: dict[Domain, tuple[str, ...]] = Field(default_factory=dict)
    supervised: bool = False
    """Takes the task's settings and, if it reads the source, the source's truth."""
    inputs: dict[str, str] = Field(default_factory=dict)
    """Constructor arguments from earlier stages: `stage` for its objective, `stage.name` for one of its modules."""
    two_way: bool = False
    """Has `to_target` and `to_source`, so it can be another method's translator."""
    kind: Kind | None = None
    """What its `predict` gives, if not what the task's methods do. A two-way stage gives an image."""
    camera: bool = False
    """Its training reads `camera` from the source's views."""
    annotators: dict[Name, Annotator] = Field(default_factory=dict)
    """Each under the name of the setting that says which model it loads. The objective does not get that setting."""
    protocols: tuple[Name, ...] = ()
    """A run that ends in this stage is also scored under these, by each benchmark that has them."""
    settings: Settings = Field(default_factory=dict)
    params: Settings = Field(default_factory=dict)
    """Settings that go to the objective whatever they are called, even `margin` or `depth`."""
    choices: dict[str, tuple[str, ...]] = Field(default_factory=dict)


class Variant(Schema):
    """A method on one task. Its last stage is the one that predicts."""

    supervision: str
    default: bool = True
    """Whether a bare `bench compare` includes it."""
    stages: dict[Name, dict[str, JsonValue]] = Field(min_length=1)
    """The fields of a Stage, over those of the shared stage that `use` names."""
    weather: Name | None = None
    """The only weather that it can make. It joins a comparison by itself only where the target has that."""
    without_pairs: "Variant | None" = None
    """What to train instead where the data has no aligned twins."""
    importer: ImportPath | None = None
    """A `bench.importing.Importer`: the checkpoints from elsewhere that `bench import` accepts."""


class Ablation(Schema):
    label: str
    settings: Settings


class Method(Schema):
    label: str
    description: str = ""
    control: bool = False
    """A reference point, such as the unchanged input, and not a contender."""
    optical: bool = False
    """It is an optical model of fog: its setting `visibility` is in metres, and a strength is a density."""
    tasks: dict[Name, Variant] = Field(min_length=1)
    ablations: dict[Name, Ablation] = Field(default_factory=dict)

    def variant(self, task: str, paired: bool) -> Variant:
        return self.tasks[task] if paired else self.tasks[task].without_pairs or self.tasks[task]


class VariantChange(Schema):
    """How a method differs on one task from the method that it extends."""

    supervision: str = ""
    default: bool = True
    stages: dict[Name, dict[str, JsonValue]] = Field(min_length=1)
    """The fields that change in the base's stages, and new stages."""
    without_pairs: "VariantChange | None" = None
    importer: ImportPath | None = None


class Extension(Schema):
    extends: Name
    label: str
    description: str = ""
    tasks: dict[Name, VariantChange] = Field(min_length=1)
    ablations: dict[Name, Ablation] = Field(default_factory=dict)


class DepthEstimator(Schema):
    """A plugin's source of depth, for the setting `depth` and for --estimator."""

    load: ImportPath
    """Takes a torch device, and returns a function from a uint8 H x W x 3 photo to its inverse depth, of any size."""
    metric: bool = False
    """Whether the inverse depth is in 1/m. Otherwise its scale and shift are arbitrary."""
    max_depth: float | None = Field(default=None, gt=0)
    """The metres at which a metric one's range ends, if it does."""
    version: int = 1
    """Raise it when its weights change."""


class Sweep(Schema):
    """One method with one setting changed at a time."""

    method: Name
    vary: dict[str, tuple[JsonValue, ...]]
