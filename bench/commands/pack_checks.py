"""What a pack must be before any of it enters a store. It may come from anyone, and nothing that it names is run."""

import re
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from safetensors import SafetensorError, safe_open

from bench.commands.pack import MANIFEST, MAX_BYTES, SCORE_FILES, STAGE_FILES, Manifest
from bench.errors import BenchError
from bench.planning.lineage import used_runs
from bench.registry import Registry, plugin_code
from bench.report import pictures
from bench.report.samples import IMPORTED
from bench.schema.records import FORMAT, Entry, Score, StageConfig
from bench.store import ID, StageFolder, Store, read_record
from bench.support.files import file_digest

MAX_OTHER_BYTES = 100 * 10**6
"""Of any file but weights, since those are read whole."""
MAX_FILES = 10_000

NAME = "[a-z0-9][a-z0-9_-]{0,63}"
PLACES = (
    re.escape(MANIFEST),
    rf"entries/{NAME}-{ID}\.json",
    rf"stages/{NAME}-{ID}/({'|'.join(map(re.escape, STAGE_FILES))})",
    rf"scores/{ID}/{ID}/({'|'.join(map(re.escape, SCORE_FILES))})",
    rf"code/{ID}",
)


class Unsound(BenchError):
    """A pack is not as `bench runs pack` writes one. The message says how."""


def check_members(members: Sequence[ZipInfo]) -> None:
    """Allow only plain files, under the names that a store gives them and within the limits."""
    names = Counter(member.filename for member in members)
    if len(members) > MAX_FILES:
        raise Unsound(f"it has {len(members):,} files, and the limit is {MAX_FILES:,}")
    if (size := sum(member.file_size for member in members)) > MAX_BYTES:
        raise Unsound(f"it holds {size / 1e9:,.1f} GB, and the limit is {MAX_BYTES / 1e9:g}")
    if MANIFEST not in names:
        raise Unsound(f"it has no {MANIFEST}")
    for member in members:
        name = member.filename
        if not any(re.fullmatch(place, name) for place in PLACES):
            raise Unsound(f"{name!r} is no file of a run")
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG):
            raise Unsound(f"{name} is a link or another special file")
        if member.flag_bits & 1 or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise Unsound(f"{name} is encrypted, or compressed by another method than deflate")
        if names[name] > 1:
            raise Unsound(f"it has {name} twice")
        if member.file_size > MAX_OTHER_BYTES and not name.endswith(".safetensors"):
            raise Unsound(f"{name} has more than {MAX_OTHER_BYTES / 1e6:g} MB")


def check_records(packed: Store, registry: Registry) -> str:
    """Check an extracted pack's records against their schemas, their ids and each other. Return its run's id."""
    run = read_record(Manifest, packed.root / MANIFEST).run
    folders = [StageFolder(path) for path in sorted(packed.root.glob("stages/*"))]
    configs = {folder.id: _checked_stage(folder) for folder in folders}
    if len(configs) < len(folders):
        raise Unsound("it has a stage twice")
    _check_graph(configs)
    _require_declared(registry, [one for config in configs.values() for one in _with_inputs(config)])

    entries = [_checked_entry(path, configs) for path in sorted(packed.root.glob("entries/*"))]
    if all(entry.stages[-1] != run for entry in entries):
        raise Unsound(f"it has no entry of its run {run!r}")
    named = {(entry.stages[-1], score) for entry in entries for score in entry.scores}
    held = {(path.parent.name, path.name) for path in packed.root.glob("scores/*/*")}
    if odd := sorted(named ^ held):
        raise Unsound(f"its entries and its scores disagree on the score {odd[0][1]!r}")
    for stage, score in sorted(held):
        _check_score(packed, configs[stage], score)
    for note in packed.root.glob("code/*"):
        if not re.fullmatch(ID.encode(), note.read_bytes()):
            raise Unsound(f"code/{note.name} holds no id")
    return run


def _checked_stage(folder: StageFolder) -> StageConfig:
    config, run, name = folder.config(), folder.run(), folder.path.name
    if name != f"{config.name}-{config.id}":
        raise Unsound(f"the config of {name} is that of {config.name}-{config.id}")
    if "format" not in config.model_fields_set or config.format != FORMAT:
        raise Unsound(f"the config of {name} is not of format {FORMAT}")
    if run.created.tzinfo is None:
        raise Unsound(f"the date of {name} has no time zone")
    if not folder.weights.exists() or file_digest(folder.weights) != run.weights_sha256:
        raise Unsound(f"the weights of {name} are missing, or are not those that it was trained to")
    try:
        with safe_open(folder.weights, framework="numpy"):
            pass
    except SafetensorError as error:
        raise Unsound(f"the weights of {name} are not a safetensors file") from error
    if folder.trained_on.exists() and not folder.trained_on.read_bytes().isascii():
        raise Unsound(f"{name}/{folder.trained_on.name} is not a list of hashes")
    return config


def _with_inputs(config: StageConfig) -> Iterator[StageConfig]:
    yield config
    for given in config.inputs.values():
        yield from _with_inputs(given.stage)


def _check_graph(configs: dict[str, StageConfig]) -> None:
    """Every stage that a stage needs is in the pack, and none needs itself."""
    needs: dict[str, set[str]] = {}
    for key, config in configs.items():
        own = list(_with_inputs(config))
        if any(one.depth and one.depth.kind == "run" and one.depth.spec != one.depth.id for one in own):
            raise Unsound(f"the stage {key} names another depth source than its id covers")
        needs[key] = {one.id for one in own[1:]} | {stage for one in own for stage in used_runs(one)}
        if lacking := sorted(needs[key] - configs.keys()):
            raise Unsound(f"it lacks the stage {lacking[0]!r}, which {key} needs")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        raise Unsound("its stages need each other") from error


def _require_declared(registry: Registry, configs: Sequence[StageConfig]) -> None:
    """Refuse code that no registry file here declares, since using the run would import and call it."""
    variants = [(name, task, one) for name, method in registry.methods.items() for task, one in method.tasks.items()]
    graphs = [registry.graph(name, task, paired) for name, task, _ in variants for paired in (True, False)]
    declared = {stage.objective for graph in graphs for stage in graph.values()}
    declared |= {source.load for source in registry.depth_sources.values()}
    if any(config.name == IMPORTED for config in configs):
        declared |= {plugin_code.imported(one.importer).objective for _, _, one in variants if one.importer}
    named = {config.objective for config in configs}
    named |= {config.depth.spec for config in configs if config.depth and config.depth.kind == "plugin"}
    if strange := sorted(named - declared):
        raise BenchError(
            f"The pack's run needs the code {strange[0]!r}, which no plugin here declares. A pack holds no code: "
            "install the plugin, or name its file with --registry."
        )


def _checked_entry(path: Path, configs: dict[str, StageConfig]) -> Entry:
    entry = read_record(Entry, path)
    if entry.format != FORMAT or path.name != entry.file_name or entry.created.tzinfo is None:
        raise Unsound(f"entries/{path.name} has changed since it was packed")
    if not entry.stages or not configs.keys() >= set(entry.stages):
        raise Unsound(f"it lacks a stage of entries/{path.name}")
    return entry


def _check_score(packed: Store, config: StageConfig, score_id: str) -> None:
    folder = packed.score_folder(config.id, score_id)
    score, weights = read_record(Score, folder / "summary.json"), packed.folder(config).run().weights_sha256
    if (score.stage, score.id, score.details.get("weights_sha256", weights)) != (config.id, score_id, weights):
        raise Unsound(f"the score {score_id} is not one of the stage {config.id}")
    if score.created.tzinfo is None:
        raise Unsound(f"the date of the score {score_id} has no time zone")
    if (gallery := pictures.location(packed, score)).exists():
        with ZipFile(gallery) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_OTHER_BYTES:
                raise Unsound(f"the pictures of the score {score_id} have more than {MAX_OTHER_BYTES / 1e6:g} MB")
        pictures.read(gallery)
