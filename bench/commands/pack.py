"""`bench runs pack`: a finished run as one zip file, which is laid out as a store. This is a stored format."""

from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from pydantic import BaseModel

from bench.commands.stored_runs import records, unknown_run
from bench.errors import BenchError
from bench.planning.lineage import lineage, stored_configs, used_runs
from bench.schema.records import FORMAT, Entry, Record, StageConfig
from bench.store import Store
from bench.support.console import notice
from bench.support.files import atomic

MANIFEST = "pack.json"
STAGE_FILES = ("config.json", "weights.safetensors", "log.jsonl", "trained_on.txt", "preview.png", "run.json")
SCORE_FILES = ("per_image.csv", "pictures.zip", "summary.json")
"""Both end with the record that marks their folder as complete."""
MAX_BYTES = 20 * 10**9
"""The most that a pack may hold, unpacked."""

Members = dict[str, Path | BaseModel]


class Manifest(Record):
    run: str


def pack(store: Store, run: str, file: Path, overwrite: bool) -> None:
    """Write a run with its scores and stages, and likewise the runs that it starts from or takes depth from."""
    if file.is_dir():
        raise BenchError(f"{file} is a folder. Name the file to write, such as {file / f'{run}.zip'}.")
    if file.exists() and not overwrite:
        raise BenchError(f"{file} exists. Name another file, or give --overwrite.")
    entries, configs = _contents(store, run)
    members: Members = {MANIFEST: Manifest(run=run)}
    for config in configs:
        members |= _stage_members(store, config)
    for entry in entries:
        members |= _entry_members(store, entry)
    if (size := sum(one.stat().st_size for one in members.values() if isinstance(one, Path))) > MAX_BYTES:
        raise BenchError(
            f"The run {run} has {size / 1e9:,.1f} GB, and a pack holds {MAX_BYTES / 1e9:g}. Copy the store."
        )
    with atomic(file) as partial, ZipFile(partial, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, member in members.items():
            if isinstance(member, Path):
                archive.write(member, name, ZIP_STORED if member.suffix == ".safetensors" else ZIP_DEFLATED)
            else:
                archive.writestr(name, member.model_dump_json(indent=1) + "\n")
    notice(f"Packed the run {run} into {file}: {file.stat().st_size / 1e6:,.1f} MB.")


def _contents(store: Store, run: str) -> tuple[list[Entry], list[StageConfig]]:
    """The entries and the stages of a run, and of the runs that it uses."""
    stored = store.all_entries()
    if not any(entry.stages[-1] == run for entry in stored):
        if any(entry.stages[-1] == run for entry in records(store)):
            raise BenchError(f"The run {run} has not finished. Repeat its command, and then pack it.")
        raise unknown_run(store, run)
    entries: list[Entry] = []
    configs: dict[str, StageConfig] = {}
    waiting, packed = {run}, set[str]()
    while waiting:
        packed.add(current := waiting.pop())
        own = [entry for entry in stored if entry.stages[-1] == current]
        stages = {stage for entry in own for stage in entry.stages}
        configs |= {one.id: one for config in stored_configs(store, stages) for one in lineage(store, config)}
        used = {stage for config in configs.values() for stage in used_runs(config)}
        if lost := sorted((stages | used) - configs.keys()):
            raise BenchError(f"The run {run} needs the stage {lost[0]}, which is no longer in {store.root}.")
        entries += own
        waiting |= {config.init.run for config in configs.values() if config.init}
        waiting |= {config.depth.spec for config in configs.values() if config.depth and config.depth.kind == "run"}
        waiting -= packed
    return entries, list(configs.values())


def _stage_members(store: Store, config: StageConfig) -> Members:
    folder, place = store.folder(config), f"stages/{config.name}-{config.id}"
    if not folder.done:
        raise BenchError(f"The stage {folder.path.name} has not finished. Repeat the command of the run that has it.")
    folder.checked_weights()
    files: Members = {f"{place}/{name}": folder.path / name for name in STAGE_FILES if (folder.path / name).exists()}
    # In today's format, since a stage of format 1 changes how the store that holds it knows plugins' code.
    return files | {f"{place}/config.json": config}


def _entry_members(store: Store, entry: Entry) -> Members:
    scores = store.scores(entry)
    current = entry.model_copy(update={"format": FORMAT, "scores": tuple(score.id for score in scores)})
    paths = [store.score_folder(score.stage, score.id) / name for score in scores for name in SCORE_FILES]
    codes = {*entry.code.values(), *(code for score in scores for code in score.code.values())}
    paths += [note for note in store.root.glob("code/[!.]*") if note.read_text(encoding="utf-8") in codes]
    files: Members = {path.relative_to(store.root).as_posix(): path for path in paths if path.exists()}
    return files | {f"entries/{entry.file_name}": current}
