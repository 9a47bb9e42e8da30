"""`bench plugin new`: a small package with a working method, to start from."""

import re
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

from bench import registry
from bench.errors import BenchError
from bench.support.files import write_text

FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "hook.py": "$package/__init__.py",
    "method.py": "$package/method.py",
    "registry.yaml": "$package/registry.yaml",
    "test.py": "tests/test_method.py",
}
"""Each template, and where it goes."""


def create(name: str, parent: Path) -> Path:
    """Write the plugin into a new folder, and return its registry file."""
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name) or len(name) > 64:
        raise BenchError(
            f"'{name}' cannot name a plugin. Use up to 64 small letters, digits and hyphens, starting with a letter, "
            "as in my-method."
        )
    folder, package = parent / name, f"bench_{name.replace('-', '_')}"
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BenchError(f"{folder} exists already. Choose another name, or move it away.")
    taken = {text for key, method in registry.load().methods.items() for text in (key, method.label.casefold())}
    if name in {"builtin", *taken} or find_spec(package):
        raise BenchError(f"'{name}' is the name of an installed method or plugin. Choose another.")
    values = {"name": name, "package": package, "objective": re.sub("[_-]", "", name.title()) + "Objective"}
    for template, place in FILES.items():
        text = (files(__name__) / "templates" / f"{template}.txt").read_text(encoding="utf-8")
        write_text(folder / Template(place).substitute(values), Template(text).substitute(values))
    return folder / package / "registry.yaml"
