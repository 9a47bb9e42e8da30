import importlib
import sys
from textwrap import dedent

import pytest

from bench import registry
from bench.registry import discovery, plugin_code


class Workshop:
    """A folder of plugin code, and the means to act as if Python had been started again."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.presets = registry.load().presets

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
        importlib.invalidate_caches()
        return path

    def install(self, module, code, declarations=None, name=None):
        """Lay a package out as pip would. Given declarations, it has the hook that returns them."""
        if declarations is not None:
            path = self.write(f"site/{module}/registry.yaml", declarations)
            code = f"@hookimpl\ndef bench_registry():\n    return [{str(path)!r}]\n{dedent(code)}"
        self.write(f"site/{module}/__init__.py", f"from bench.hooks import hookimpl\n{dedent(code)}")
        self.write(f"site/{module}-1.dist-info/METADATA", f"Name: {module}\nVersion: 1\n")
        self.write(f"site/{module}-1.dist-info/entry_points.txt", f"[bench]\n{name or module} = {module}\n")
        self.restart()

    def restart(self):
        """Fresh caches stand in for the shared ones, which come back after the test."""
        self.forget()
        self.monkeypatch.syspath_prepend(self.folder / "site")
        self.monkeypatch.setattr(discovery, "plugins", discovery.cache(discovery.plugins.__wrapped__))

        @registry.cache
        def installed():
            found = INSTALLED()
            found.presets |= self.presets
            return found

        self.monkeypatch.setattr(registry, "installed", installed)

    def forget(self):
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(self.folder)):
                del sys.modules[name]


INSTALLED = registry.installed.__wrapped__


@pytest.fixture
def workshop(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(plugin_code, "_planned", {})
    made = Workshop(tmp_path, monkeypatch)
    yield made
    made.forget()
