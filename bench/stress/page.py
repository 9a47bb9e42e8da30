"""A test as one HTML file that holds its pictures."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bench.stress.record import Stress


def render(stress: Stress, folder: Path) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("page.html").render(
        stress=stress, embedded=lambda name: b64encode((folder / name).read_bytes()).decode()
    )
