"""Experiment files: reading a user's or a shipped one, and storing the one that repeats a command."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from io import StringIO
from pathlib import Path

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from bench import registry
from bench.data.catalog import is_demo
from bench.errors import BenchError, unknown
from bench.pipeline.session import Session
from bench.planning.plan import Plan
from bench.planning.selection import Selection
from bench.schema.experiment import CompareOptions, Experiment
from bench.schema.methods import DOMAINS
from bench.support.files import digest, write_text


def shipped() -> dict[str, Path]:
    """The files in a folder `experiments` beside a plugin's registry file, by name."""
    folders = dict.fromkeys(path.parent / "experiments" for path in registry.installed().plugins)
    return {file.stem: file for folder in folders for file in sorted(folder.glob("*.yaml"))}


def find(name: str | Path) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path.absolute()
    if str(name) not in shipped():
        raise BenchError(f"{name} is not a file. {unknown('shipped experiment', str(name), shipped())}")
    return shipped()[str(name)]


def read(path: Path) -> list[Experiment]:
    """The file's experiments, which `---` separates."""
    try:
        documents = [document for document in YAML(typ="safe").load_all(path) if document is not None]
    except YAMLError as error:
        raise BenchError(f"{path} is not valid YAML: {error}") from error
    if not documents or not all(isinstance(document, dict) for document in documents):
        raise BenchError(f"{path} is no experiment. It needs lines such as `methods: [cyclegan]`.")
    if strange := [key for document in documents for key in document if key not in Experiment.model_fields]:
        raise BenchError(f"{path}: {unknown('key', str(strange[0]), Experiment.model_fields)}")
    try:
        experiments = [Experiment.model_validate(document) for document in documents]
    except ValidationError as error:
        raise BenchError(f"{path}: {registry.explain(error)}") from error
    if any("seed" in one.model_fields_set and not isinstance(one.seeds, int) for one in experiments):
        raise BenchError(f"{path} has both `seed` and a list of `seeds`. Keep one.")
    return experiments


def beside(folder: Path, text: str, names: Collection[str] = ()) -> str:
    """A path as seen from the folder, if it is there. One of `names` stays a name, and `:PART` stays after it."""
    for base in filter(None, (text, text.rpartition(":")[0])):
        if base in names or is_demo(base):
            break
        if (folder / base).exists():
            return f"{folder / base}{text.removeprefix(base)}"
    return text


def store(session: Session, selection: Selection, options: CompareOptions, plans: Sequence[Plan]) -> Path:
    """Write the file that repeats a command from any folder. The defaults that the plans share are spelt out."""
    chosen = asdict(selection) | options.model_dump()
    defaulted: dict[str, set[str]] = {domain: {plan.entry.data[domain].spec for plan in plans} for domain in DOMAINS}
    for name, used in {"preset": {plan.entry.preset for plan in plans}, **defaulted}.items():
        if len(used) == 1:
            chosen[name] = used.pop()
    chosen |= {name: session.catalog.canonical(chosen[name]) for name in (*DOMAINS, "test") if chosen[name]}
    chosen["methods"] = [beside(Path.cwd(), name, session.registry.methods) for name in options.methods]
    chosen["list"] = options.list and beside(Path.cwd(), options.list)
    chosen["registry"] = [str(path) for path in dict.fromkeys(registry.given_files())]
    if not isinstance(options.seeds, int):
        del chosen["seed"]
    experiment = Experiment.model_validate(chosen | {"estimator": session.estimator, "precision": session.precision})

    values = experiment.model_dump(mode="json", exclude_defaults=True)
    methods = list(dict.fromkeys(plan.entry.method for plan in plans if not plan.entry.control))
    path = (
        session.store.root / "experiments" / f"{methods[0] if len(methods) == 1 else 'compare'}-{digest(values)}.yaml"
    )
    if not path.exists():
        YAML().dump(values, text := StringIO())
        write_text(path, text.getvalue())
    return path
