"""`bench runs unpack`: adding a pack's run to a store, whole or not at all."""

import zlib
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from bench import registry
from bench.commands.clean import UNPACKING
from bench.commands.pack import SCORE_FILES, STAGE_FILES
from bench.commands.pack_checks import Unsound, check_members, check_records
from bench.errors import BenchError
from bench.planning import picker
from bench.schema.records import Score
from bench.store import Store, read_record
from bench.support.console import notice
from bench.support.files import file_digest
from bench.support.locks import locked


def unpack(store: Store, file: Path) -> str:
    """Check a pack, add what the store lacks of it, and return its run's id."""
    if not file.is_file():
        raise BenchError(
            f"{file} is {'a folder' if file.is_dir() else 'not there'}. Give a file from `bench runs pack`."
        )
    try:
        return _unpack(store, file)
    except OSError as error:
        raise BenchError(
            f"Could not unpack {file} into {store.root}: {error.strerror}. Make room, or give --results another folder."
        ) from error


def _unpack(store: Store, file: Path) -> str:
    with ExitStack() as undo:
        _make_folder(store.root, undo)
        with TemporaryDirectory(prefix=UNPACKING, dir=store.root) as folder:
            packed = Store(Path(folder))
            run = _extract(file, packed)
            entries = packed.all_entries()
            added = _merge(packed, store, undo)
        undo.pop_all()
    notice(f"{'Unpacked into' if added else 'Already in'} {store.root}:{picker.listed(entries)}")
    return run


def _extract(file: Path, packed: Store) -> str:
    remedy = "Nothing was unpacked. Ask for the run to be packed again."
    try:
        with ZipFile(file) as archive:
            check_members(archive.infolist())
            archive.extractall(packed.root)
        return check_records(packed, registry.load())
    except Unsound as error:
        raise BenchError(f"{file} is refused: {error}. {remedy}") from error
    except (BadZipFile, EOFError, NotImplementedError, UnicodeError, zlib.error) as error:
        raise BenchError(f"{file} is cut short, damaged or no pack ({error}). {remedy}") from error
    except BenchError as error:
        place = f"{packed.root}/"
        if not str(error).startswith(place):
            raise
        fault = str(error).removeprefix(place).partition(". ")[0]  # the remedy for a store's own file does not apply
        advice = "Nothing was unpacked. Upgrade bench." if "newer" in fault else remedy
        raise BenchError(f"{file} is refused: {fault}. {advice}") from error


def _merge(packed: Store, store: Store, undo: ExitStack) -> int:
    """Move in the files that the store lacks, entries last, and return their number."""
    _refuse_conflicts(packed, store)
    moves = [(note, store.root / "code" / note.name) for note in packed.root.glob("code/*")]
    with ExitStack() as locks:
        for theirs in packed.stages():
            ours = store.folder(theirs.config())
            if not ours.path.exists():
                _make_folder(ours.path, undo)
                undo.callback(ours.lock.unlink, missing_ok=True)
            locks.enter_context(locked(ours.lock, wait=False))
            moves += [(theirs.path / name, ours.path / name) for name in STAGE_FILES]
        _refuse_conflicts(packed, store)  # a stage may have been trained before it was locked
        files = [folder / name for folder in packed.root.glob("scores/*/*") for name in SCORE_FILES]
        files += packed.root.glob("entries/*")
        moves += [(path, store.root / path.relative_to(packed.root)) for path in files]
        moves = [(source, target) for source, target in moves if source.exists() and not target.exists()]
        for source, target in moves:
            _make_folder(target.parent, undo)
            undo.callback(target.unlink, missing_ok=True)
            source.rename(target)
    return len(moves)


def _refuse_conflicts(packed: Store, store: Store) -> None:
    """Refuse a pack whose stage or score the store holds with other contents."""
    remedy = "Nothing was unpacked. Remove its run with `bench runs remove`, or unpack into another store (--results)."
    for theirs in packed.stages():
        ours = store.folder(theirs.config())
        if ours.done and ours.run().weights_sha256 != theirs.run().weights_sha256:
            raise BenchError(f"{ours.path} was trained to other weights than the pack's. {remedy}")
        # An unpacking that was killed leaves the pack's own weights, and no checkpoint.
        if not ours.done and (ours.checkpoint.exists() or (ours.log.exists() and not ours.weights.exists())):
            raise BenchError(f"{ours.path} is partly trained. {remedy}")
        if ours.weights.exists() and file_digest(ours.weights) != theirs.run().weights_sha256:
            raise BenchError(f"{ours.weights} differs from the pack's. {remedy}")
    for path in packed.root.glob("scores/*/*/summary.json"):
        score = read_record(Score, path)
        if (stored := store.score(score.stage, score.id)) and stored.metrics != score.metrics:
            raise BenchError(f"{store.score_folder(score.stage, score.id)} has other figures than the pack's. {remedy}")


def _make_folder(path: Path, undo: ExitStack) -> None:
    for folder in reversed([path, *path.parents]):
        if not folder.exists():
            folder.mkdir()
            undo.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
