"""Keeping the frames that a run was trained on out of a stress test. Pictures are known by their bytes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from bench.apply.choice import Choice
from bench.apply.footage import Footage, Movie, Stills
from bench.data.checks import require
from bench.data.dataset import Dataset, Frame
from bench.data.fingerprint import field_digests, fingerprint, photo_digests
from bench.data.splits import SPLITS
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.planning.lineage import lineage
from bench.schema.methods import Domain
from bench.schema.records import Entry
from bench.scoring import has
from bench.support.console import notice


def leave_out_trained(session: Session, footage: Footage, choices: Iterable[Choice], split: str | None) -> None:
    """Take the runs' training frames out of the footage. A `split` that asks for them is refused."""
    for choice in choices:
        trained, doubts = _trained_on(session, choice, footage)
        for doubt in doubts:
            notice(doubt)
        total = _count(footage)
        if trained:
            _leave_out(footage, trained)
        if (left := _count(footage)) == total:
            continue
        verb = "may have been" if doubts else "was"
        reason = f"{choice.entry.label} {verb} trained on {total - left:,} of the {total:,} frames from {footage.path}"
        if not left:
            raise BenchError(f"{reason}, so none is left to test. Give footage that it has not seen.")
        if split in ("train", "all"):
            raise BenchError(f"{reason}, so it is not tested on --split {split}. Give --split test, or no --split.")
        notice(f"{reason}. Those are left out.")


def _count(footage: Footage) -> int:
    return len(footage.stills) + sum(len(movie) - len(movie.left_out) for movie in footage.movies)


def _leave_out(footage: Footage, trained: set[str]) -> None:
    stills = zip(footage.stills.frames, field_digests(footage.stills.frames, "image"), strict=True)
    footage.stills = Stills([frame for frame, digest in stills if digest not in trained])
    for movie in footage.movies:
        movie.left_out |= {index for index, digest in enumerate(_clip_digests(movie)) if digest in trained}


def _clip_digests(movie: Movie) -> list[str]:
    fields = map(movie.clip.field, range(len(movie)))
    return field_digests([Frame(movie.name, {"image": field}) for field in fields], "image")


def _trained_on(session: Session, choice: Choice, footage: Footage) -> tuple[set[str], list[str]]:
    """The hashes of the pictures behind a run, and a notice for each dataset whose part in it can only be bounded."""
    trained: set[str] = set()
    unrecorded: dict[tuple[str, Domain], Entry] = {}
    entries = [*session.store.entries(), choice.entry]
    for config in (config for config in lineage(session.store, choice.config) if config.reads):
        record = session.store.folder(config).trained_on
        if record.exists():
            trained.update(record.read_text(encoding="utf-8").split())
            continue
        entry = next((entry for entry in reversed(entries) if config.id in entry.stages), choice.entry)
        paired = any("pair" in reads.fields for reads in config.reads.values())
        unrecorded |= {(entry.id, domain): entry for domain in (entry.data if paired else config.reads)}
    doubts = []
    for (_, domain), entry in unrecorded.items():
        frames, certain = _from_dataset(session, entry, domain, footage)
        trained |= photo_digests([_present(frame) for frame in frames])
        if not certain:
            doubts.append(
                f"{entry.label} has no record of its training pictures, and '{entry.data[domain].name}' has changed "
                "or is gone, so any that have left it cannot be recognised. Restore it, or train the run again."
            )
    return trained, doubts


def _from_dataset(session: Session, entry: Entry, domain: Domain, footage: Footage) -> tuple[list[Frame], bool]:
    """For a stage without a record: the frames that it may have been trained on, and whether there can be no others.

    A train split with the entry's fingerprint settles it, where it was or as the input. Otherwise any picture of the
    dataset may have been in that split, and if the dataset is gone, the input may be it under another name.
    """
    data = entry.data[domain]
    opened: dict[str, Dataset] = {}
    for spec in data.spec, str(footage.path.resolve()):
        with suppress(BenchError):
            opened[spec] = session.domains_of(entry).open(spec, domain)
            frames = require(opened[spec], "train", ["image"])
            only_pairs = data.id is None and spec == data.spec  # such a side has no fingerprint
            if only_pairs or data.id == fingerprint(frames, "image"):
                return frames, True
    with suppress(BenchError):
        if data.spec in opened:
            return [frame for split in SPLITS for frame in opened[data.spec].frames(split)], False
        if footage.dataset:
            return footage.dataset.frames("train"), False
    return [], False


def _present(frame: Frame) -> Frame:
    return replace(frame, fields={name: one for name, one in frame.fields.items() if has(frame, [name])})
