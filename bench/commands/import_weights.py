"""`bench import`: weights trained elsewhere, as a finished stage. A method's `Importer` says which files it takes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

import torch
from torch import Tensor, nn

from bench.api import Objective
from bench.data.catalog import is_demo
from bench.engine.build import build
from bench.engine.checkpoint import Position
from bench.engine.torch_files import Unreadable, load_checked
from bench.engine.trainer import finish
from bench.errors import BenchError, some, unknown
from bench.importing import Importer, Network
from bench.pipeline import evaluation
from bench.pipeline.session import Session
from bench.planning import test_sets
from bench.planning.plan import version_of
from bench.planning.selection import task_of
from bench.planning.test_sets import TestSet
from bench.registry import Registry
from bench.report.samples import IMPORTED
from bench.schema.data import Classes
from bench.schema.methods import DOMAINS, Domain, Kind, Recipe
from bench.schema.records import DataRef, Entry, StageConfig
from bench.store import Store
from bench.support.console import notice
from bench.support.files import digest, file_digest

COUNTER = "num_batches_tracked"  # no prediction depends on it, and files from before PyTorch 0.4.1 lack it


@dataclass
class Checkpoint:
    path: Path
    module: str
    network: Network

    def __post_init__(self) -> None:
        self.tensors, self.sha256 = read_tensors(self.path), file_digest(self.path)
        try:
            self.settings = self.network.measure(self.tensors)
        except KeyError as error:
            raise self.mismatch(f"it has no {error.args[0]}; its tensors are {some(list(self.tensors), 3)}") from error

    def mismatch(self, fault: str) -> BenchError:
        return BenchError(f"{self.path} is not {self.network.description}: {fault}.")

    def keys(self, objective: nn.Module) -> dict[str, str]:
        """The file's key for each of the module's, once names and shapes are known to agree."""
        layers, state = self.network.layers(**self.settings), objective.get_submodule(self.module).state_dict()
        parts = (key.rpartition(".") for key in state)
        keys = {f"{layer}.{name}": f"{layers[layer]}.{name}" for layer, _, name in parts if name != COUNTER}
        if missing := [key for key in dict.fromkeys(keys.values()) if key not in self.tensors]:
            raise self.mismatch(f"it lacks {some(missing, 3)}")
        used, ignored = set(keys.values()), (COUNTER, *self.network.ignored)
        if surplus := [key for key in self.tensors if key not in used and not key.endswith(ignored)]:
            raise self.mismatch(f"it also holds {some(surplus, 3)}")
        for ours, theirs in keys.items():
            if (found := self.tensors[theirs].shape) != state[ours].shape:
                raise self.mismatch(f"{theirs} has the shape {list(found)}, not {list(state[ours].shape)}")
            if not self.tensors[theirs].isfinite().all():
                raise BenchError(f"{self.path} holds NaN or infinity in {theirs}. Use an earlier checkpoint.")
        return keys

    def fill(self, objective: nn.Module, keys: Mapping[str, str]) -> None:
        state = objective.get_submodule(self.module).state_dict()
        for ours, theirs in keys.items():
            state[ours].copy_(self.tensors[theirs])
        for ours, theirs in keys.items():
            if not torch.equal(state[ours], self.tensors[theirs].to(state[ours].dtype)):
                raise self.mismatch(f"{theirs} differs from the other copies of that shared weight")


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A state dict, without DataParallel's prefix. No code in the file is run."""
    try:
        state = load_checked(path)
    except Unreadable as error:
        remedy = "a file of tensors alone, as torch.save(network.state_dict(), FILE) writes it"
        if error.code:
            raise BenchError(
                f"{path} holds pickled code ({some(error.code)}), which is never run. Give {remedy}."
            ) from error
        raise BenchError(
            f"{path} ({path.stat().st_size:,} bytes) is cut short, damaged or no PyTorch checkpoint of tensors. Fetch "
            f"it again, or give {remedy}."
        ) from error
    if not isinstance(state, dict) or not state:
        raise BenchError(f"{path} holds no named tensors. Give one network's state dict.")
    if others := [key for key, value in state.items() if not isinstance(value, Tensor)]:
        raise BenchError(f"{path} holds {some(others)}, which are not tensors. Give one network's state dict.")
    return {str(key).removeprefix("module."): value for key, value in state.items()}


def assign(importer: Importer, arguments: Sequence[str]) -> dict[str, Path]:
    """The file of each role that predicting needs."""
    needed = ", ".join(importer.roles)
    files: dict[str, Path] = {}
    for argument in arguments:
        role, path = _role(importer, argument)
        if not path.is_file():
            raise BenchError(f"{path} is {'a folder' if path.is_dir() else 'not there'}. Name the files of {needed}.")
        if role is None and len(arguments) == len(importer.roles) == 1:
            role = needed
        if role is None:
            raise BenchError(
                f"The name of {path} does not tell which network it is. This method takes {needed}: leave the file "
                f"out, or give it as ROLE=FILE, such as {next(iter(importer.roles))}={path}."
            )
        if role in files:
            raise BenchError(f"Both {files[role]} and {path} are given as {role}. Keep one.")
        files[role] = path
    if missing := [role for role in importer.roles if role not in files]:
        raise BenchError(
            f"No file is given for {', '.join(missing)}, only for {', '.join(files)}. This method takes {needed}; "
            f"give a file of another name as {missing[0]}=FILE."
        )
    if unused := [path for role, path in files.items() if role in importer.unused]:
        notice(f"Not needed for predicting, so not read: {some(unused)}.")
    return {role: files[role] for role in importer.roles}


def _role(importer: Importer, argument: str) -> tuple[str | None, Path]:
    """The role and the file: from ROLE=FILE, or else from the one official name in the file's."""
    roles, path = [*importer.roles, *importer.unused], Path(argument).expanduser()
    if not path.exists() and (given := re.fullmatch(r"(\w+)=(.+)", argument)):
        if (role := next((role for role in roles if role.casefold() == given[1].casefold()), None)) is None:
            raise unknown("role", given[1], importer.roles)
        return role, Path(given[2]).expanduser()
    named = [role for role in roles if re.search(rf"(?<![a-z\d]){re.escape(role)}(?![a-z\d])", path.stem, re.I)]
    return named[0] if len(named) == 1 else None, path


def convert(
    store: Store, importer: Importer, checkpoints: Mapping[str, Checkpoint], kind: Kind
) -> tuple[StageConfig, Objective]:
    roles: dict[str, str] = {}
    for role, checkpoint in checkpoints.items():
        if (first := roles.setdefault(checkpoint.sha256, role)) != role:
            raise BenchError(f"{checkpoint.path} is the same file for {role} as for {first}. Give each its own.")
    config = StageConfig(
        name=IMPORTED,
        objective=importer.objective,
        version=digest([version_of(store, importer.objective, 1), roles]),
        params=importer.settings | {checkpoint.module: checkpoint.settings for checkpoint in checkpoints.values()},
        recipe=Recipe(size=importer.size, steps=0),
        seed=0,
        reads={},
        kind=kind,
    )
    with torch.device("meta"):  # the sizes that a wrong file implies may not fit in memory
        outline = build(config, fresh=False)
    keys = {role: checkpoint.keys(outline) for role, checkpoint in checkpoints.items()}
    objective = build(config, fresh=False)
    for role, checkpoint in checkpoints.items():
        checkpoint.fill(objective, keys[role])
    return config, objective


def find_importer(registry: Registry, method: str, task: str | None) -> tuple[str, Importer]:
    """The task, by default the method's first that has an importer, and that importer."""
    task_of(registry, [method], task)
    offers = {
        (name, own): variant.importer
        for name, declared in registry.methods.items()
        for own, variant in declared.tasks.items()
        if variant.importer
    }
    chosen = task or next((own for name, own in offers if name == method), "any task")
    if (path := offers.get((method, chosen))) is None:
        others = ", ".join(f"{name} ({own})" for name, own in offers)
        raise BenchError(f"{method} imports no checkpoints for {chosen}. These do: {others}.")
    try:
        return chosen, resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise BenchError(f"The importer of {method}, {path}, cannot be loaded: {error}") from error


def data_at_hand(
    session: Session, name: str, source: str | None, target: str | None, test: str | None, classes: Classes
) -> tuple[dict[Domain, DataRef], list[TestSet]]:
    """The domains, and the tests that the named or registered data allows. Nothing trains, so none has to be there."""
    task, registered = session.registry.tasks[name], session.catalog.paths()
    specs = {domain: task.dataset(domain) for domain in DOMAINS if task.dataset(domain) in registered}
    specs |= {domain: spec for domain, spec in zip(DOMAINS, (source, target), strict=True) if spec}
    if task.truth is None and (inputs := test or specs.get("source")):
        # Translations are compared with the target's images, which the inputs' own dataset may hold.
        specs.setdefault("source", inputs)
        if "target" not in specs or (is_demo(inputs) and not target):
            specs["target"] = inputs
    domains = session.domains(name, specs, session.registry.defaults.full_preset)
    data = {domain: DataRef(name=task.dataset(domain), spec=task.dataset(domain)) for domain in DOMAINS}
    data |= {domain: domains.reference(domain, read=False) for domain in specs}
    return data, test_sets.choose(domains, test, classes)


def run(
    session: Session,
    method: str,
    files: Sequence[str],
    task: str | None = None,
    source: str | None = None,
    target: str | None = None,
    test: str | None = None,
) -> list[Entry]:
    """Store the files as a stage and score it. Nothing is written until every file and dataset has been checked."""
    name = session.registry.method_name(method)
    task, importer = find_importer(session.registry, name, task)
    device, paths = session.device, assign(importer, files)
    checkpoints = {role: Checkpoint(path, *importer.roles[role]) for role, path in paths.items()}
    config, objective = convert(session.store, importer, checkpoints, session.registry.tasks[task].kind)
    data, tests = data_at_hand(session, task, source, target, test, config.classes)

    distinct = len({path.name for path in paths.values()}) == len(paths)
    hashes = {file.path.name if distinct else str(file.path): file.sha256 for file in checkpoints.values()}
    folder = session.store.folder(config)
    with folder.claim(config):
        if not folder.done:
            finish(folder, objective, Position(), device, imported=hashes)

    declared = session.registry.methods[name]
    entry = Entry(
        method=name,
        label=declared.label,
        task=task,
        settings={"weights": config.id},  # or a second checkpoint of the method would take the first one's row
        preset=IMPORTED,
        seed=0,
        supervision=declared.tasks[task].supervision,
        data=data,
        stages=(config.id,),
        recipe=config.id,
    )
    return evaluation.enter(session, entry, config, tests)
