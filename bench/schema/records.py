"""What the store holds. These are stored formats: a change needs a new FORMAT and a migration."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, JsonValue

from bench.schema.base import ImportPath, Name, Schema, without
from bench.schema.data import KITTI_CAMERA, KITTI_CLASSES, Camera, Classes
from bench.schema.methods import IMPLIED_RECIPE, Domain, Kind, Recipe, Settings
from bench.schema.scoring import Protocol
from bench.support.files import digest

FORMAT = 2


class Record(Schema):
    format: int = FORMAT
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))


class DataRef(Schema):
    name: str
    """What tables call it: a registered name, a folder's name, or `demo`."""
    spec: str
    """How to ask for it again: a registered name, an absolute folder, or `demo`."""
    frames: int | None = None
    id: str | None = None
    """A fingerprint of its images. Like `frames`, it is None for a domain that the method does not train on."""


class DepthSource(Schema):
    """Where a depth-guided translator gets the depth of its images."""

    kind: Literal["dataset", "folder", "model", "run", "plugin"]
    spec: str
    """The folder, the hub id, the stage id, or a plugin's `module:function`."""
    label: str
    id: str
    """Part of the ids of the stages that it guides. A run's is its stage's; another estimator's follows its weights."""
    metric: bool
    range_m: float | None = None
    """The greatest depth that an estimator gives. What it puts there is far."""
    focal_y: float | None = None
    """That of the one camera which an estimator has learnt its metres from."""
    weights: str = Field(default="", exclude=True)
    """For a run, a hash of the weights that the store holds now, since one stage can be trained to many."""

    @property
    def estimated(self) -> bool:
        return self.kind in ("model", "run", "plugin")


class Reads(Schema):
    frames: int
    fields: dict[str, str]
    """The fingerprint of each field."""


class Validation(Schema):
    """What a stage is scored on while it trains."""

    reads: Reads
    protocol: Protocol
    metric: str
    lower_is_better: bool
    classes: Classes
    """Those of the frames' labels."""
    camera: Camera

    def rules(self) -> dict[str, JsonValue]:
        """What a stage's id holds of it."""
        return self.model_dump(mode="json") | {"protocol": self.protocol.rules()}


class Validated(Schema):
    """The validation of a stage's weights after one step."""

    metric: str
    value: float
    lower_is_better: bool
    step: int

    def beats(self, other: "Validated") -> bool:
        return self.value < other.value if self.lower_is_better else self.value > other.value


class Input(Schema):
    stage: "StageConfig"
    module: str = ""


class Origin(Schema):
    """The stored run whose weights a stage starts from. The rest of it is kept here, since the run may be removed."""

    stage: str
    """The id of the stage that has the weights. It alone is part of the ids of the stages that start from it."""
    run: str
    supervision: str
    task: Name
    data: dict[Domain, DataRef]
    seen: tuple[str, ...] = ()
    """The frames of its test sets that are from drives of its training data."""


class StageConfig(Schema):
    """All that one stage computes from, so equal stages have equal ids: `config.json`."""

    format: int = FORMAT
    name: Name
    objective: ImportPath
    version: str
    params: Settings
    recipe: Recipe
    seed: int
    reads: dict[Domain, Reads]
    inputs: dict[str, Input] = Field(default_factory=dict)
    depth: DepthSource | None = None
    """Set if the stage, or its `predict`, reads the field `guide`."""
    kind: Kind | None = None
    """What its `predict` gives. Format 1 has none: see `Workspace.stored_config`."""
    classes: Classes = KITTI_CLASSES
    """Those of the labels that it reads, and of the logits that it predicts."""
    camera: Camera = KITTI_CAMERA
    """The source's, if its training reads that."""
    learnt_through: Camera | None = None
    """For a stage that learns depth, the camera of its pictures. It follows from them, so it is not in the id."""
    validation: Validation | None = None
    init: Origin | None = None

    @cached_property
    def id(self) -> str:
        return self.identify(self.seed)

    def settings(self) -> Settings:
        """What a logger shows of the stage."""
        about: Settings = {"stage": self.name, "objective": self.objective, "seed": self.seed}
        return self.recipe.model_dump(mode="json", exclude={"epochs", "epoch"}) | self.params | about

    def identify(self, seed: int) -> str:
        """The id that the stage would have if it and its ancestors had this seed."""
        inputs = {argument: [given.stage.identify(seed), given.module] for argument, given in self.inputs.items()}
        apart = {"format", "name", "seed", "inputs", "depth", "kind", "init", "learnt_through"}
        own = self.model_dump(mode="json", exclude=apart)
        own = without(own, {"classes": list(KITTI_CLASSES), "camera": list(KITTI_CAMERA)})
        own["recipe"] = without(own["recipe"], IMPLIED_RECIPE)
        own = without(own | {"validation": self.validation and self.validation.rules()}, {"validation": None})
        if self.init:
            own["init"] = self.init.stage
        return digest([own, seed, inputs, self.depth and self.depth.id])

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy, which works out its own id."""
        copy = super().model_copy(update=update, deep=deep)
        vars(copy).pop("id", None)
        return copy

    @property
    def steps(self) -> int:
        return self.recipe.steps or 0


class Run(Record):
    """A finished stage and its provenance: `run.json`, written last."""

    steps: int
    weights_sha256: str
    parameters: int
    """Trained in this stage."""
    seconds: float
    peak_memory_mb: float | None = None
    """Of the tensors on a GPU."""
    device: str
    precision: str
    world_size: int = 1
    compiled: bool | None = None
    """Whether any of its losses went through torch.compile."""
    cpu_kernels: bool | None = None
    """Whether layers trained with bench's own CPU kernels in place of PyTorch's. Both are None if not recorded."""
    commit: str | None = None
    versions: dict[str, str] = Field(default_factory=dict)
    imported: dict[str, str] = Field(default_factory=dict)
    """For weights trained elsewhere, the SHA-256 of each file by its name."""
    validated: Validated | None = None
    """Of the stored weights, if the stage was validated."""


class Entry(Record):
    """One method, with one seed, entered in one benchmark. A table row is the entries that differ only in seed."""

    method: Name
    label: str
    task: Name
    ablation: str = ""
    settings: Settings = Field(default_factory=dict)
    """Those that differ from the preset."""
    preset: str
    """`imported` for weights trained elsewhere."""
    seed: int
    supervision: str
    control: bool = False
    data: dict[Domain, DataRef]
    stages: tuple[str, ...]
    """Ids in training order. The last one predicts."""
    recipe: str
    """Equal for entries whose stages differ only in seed. Entries with different recipes are never averaged."""
    benchmark: Name | None = None
    test: DataRef | None = None
    """Both are None where there was nothing to score on."""
    seen: tuple[str, ...] | None = None
    """The test set's frames that are from a drive of the training data. None where their drives are not published."""
    unseen_only: bool = False
    """Whether `test` leaves those frames out."""
    scores: tuple[str, ...] = ()
    """The ids of its scores: at most one for each protocol and cap."""
    code: dict[ImportPath, str] = Field(default_factory=dict)
    """The hash of each outside objective and depth source. The stages' ids cover them, so the entry's need not."""

    @property
    def id(self) -> str:
        return digest(
            self.model_dump(mode="json", exclude={"created", "format", "code", "seen", "unseen_only", "scores"})
        )

    @property
    def file_name(self) -> str:
        return f"{self.method}-{self.id}.json"


class Score(Record):
    """One stage's result under one protocol: `summary.json`, beside `per_image.csv`."""

    id: str
    stage: str
    benchmark: Name
    protocol: Name
    version: int
    options: Settings
    """The protocol's, with `cap` where it has one."""
    test: DataRef
    against: str | None = None
    """A hash of the photos, ground truth, reference pictures and protocol. Scores compare only where it is equal.

    None in a score of format 1, until a command that has the same test data confirms it.
    """
    metrics: dict[str, float | None]
    """None where there is no finite value; `notes` then says why, under the same key."""
    notes: dict[str, str] = Field(default_factory=dict)
    code: dict[ImportPath, str] = Field(default_factory=dict)
    """The hash of an outside scorer."""
    details: dict[str, JsonValue] = Field(default_factory=dict)
    """From the scorer: extractors, sample counts and warnings. From the evaluator: `parameters` (of the networks that
    predict), `images_per_second` and `device`."""

    @property
    def slot(self) -> tuple[str, JsonValue]:
        """Its protocol and cap."""
        return self.protocol, self.options.get("cap")
