"""Figures for a paper, as PNG and PDF. Each shows one setting, and names it."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import matplotlib
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image

from bench.data.colours import FAR_M, NEAR_M, palette
from bench.report.contents import Chapter, Contents, stem
from bench.report.layout import name_of, number
from bench.report.pictures import Gallery
from bench.report.ranking import leading, left_out
from bench.report.sheet import Block, Row
from bench.support.console import legible
from bench.support.files import atomic

WIDTH, GAP, LINE = 7.0, 0.025, 0.125
"""In inches: a two-column page, the space between pictures, and a line of text."""
HEIGHT = 12.0
"""The most that rows of predictions may take."""
LETTERS = 16
"""To the inch."""
DPI = 250
MAX_COLUMNS = 7
BLUE, PALE, GREY = "#1f5fa8", "#8fb4dc", "#b4b8be"
STYLE = {
    "font.size": 7,
    "text.parse_math": False,  # a dollar sign in a name stays one
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.bbox": None,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.5,
    "xtick.labelsize": 6,
}
Strip = tuple[str, list[bytes | None]]
"""A label, and a picture for each frame."""


def write(contents: Contents, folder: Path) -> list[Path]:
    written = []
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for chapter in contents.chapters:
            for block in chapter.measured:
                rows = leading(block, block.rows)
                caption = ". ".join(filter(None, [block.heading, left_out(block, len(rows), len(block.rows))]))
                for suffix, figure in drawn(contents, chapter, replace(block, rows=rows)):
                    setting = wrapped(caption, 1.5 * figure.get_figwidth())
                    figure.text(0.004, 0.004, setting, va="bottom", size=5, color="#666666")
                    written += save(figure, folder, stem(chapter, block) + suffix)
    return written


def save(figure: Figure, folder: Path, name: str) -> list[Path]:
    pdf, png = folder / f"{name}.pdf", folder / f"{name}.png"
    with atomic(pdf) as partial:
        figure.savefig(partial, dpi=DPI, metadata={"CreationDate": None})
    for image in figure.axes[0].images:  # the PDF holds their own pixels, which the PNG has to resample
        image.set_interpolation("antialiased")
    with atomic(png) as partial:
        figure.savefig(partial, dpi=DPI, pil_kwargs={"compress_level": 3})
    return [png, pdf]


def drawn(contents: Contents, chapter: Chapter, block: Block) -> Iterator[tuple[str, Figure]]:
    if chapter.first and chapter.table.ablations and any(row.ablation for row in block.rows):
        yield from (("", figure) for figure in bars(block))
    if not chapter.illustrated or not (galleries := contents.galleries(block)):
        return
    first = galleries[0][1]
    height, width = first.index.fixed[0].size
    outputs = [(name_of(row), gallery.fixed("output")) for row, gallery in galleries]
    if block.kind != "image":
        strips = [("Input", first.fixed("input")), ("Ground truth", first.fixed("truth")), *outputs]
        yield "", predictions(strips, height / width, block)
        return
    # Methods can work at different sizes, and the largest copy of the input is the sharpest.
    largest = max((gallery for _, gallery in galleries), key=lambda gallery: gallery.index.fixed[0].size)
    strips = [("Input", largest.fixed("input")), ("True pair", largest.fixed("truth")), *outputs]
    yield "", side_by_side(strips, height / width)
    if guided := [(row, gallery) for row, gallery in galleries if not row.control and any(gallery.fixed("guide"))]:
        yield "-guided", guidance(*guided[0])


class Canvas:
    """A figure that is laid out in inches from its top left corner."""

    def __init__(self, width: float, height: float) -> None:
        height += 1.8 * LINE  # for the setting
        self.figure = Figure(figsize=(width, height))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0), autoscale_on=False)
        self.axes.set_axis_off()

    def picture(self, content: bytes | None, left: float, top: float, width: float, height: float) -> None:
        if content:
            box = (left, left + width - GAP, top + height - GAP, top)
            self.axes.imshow(Image.open(io.BytesIO(content)), extent=box, aspect="auto", interpolation="none")


def wrapped(label: str, inches: float) -> str:
    return textwrap.fill(legible(label), int(inches * LETTERS), max_lines=4, placeholder="…", break_on_hyphens=False)


def side_by_side(strips: list[Strip], aspect: float) -> Figure:
    """A column for each strip. Too many for the page go on in a band below."""
    strips = [strip for strip in strips if any(strip[1])]
    columns = math.ceil(len(strips) / math.ceil(len(strips) / MAX_COLUMNS))
    width = min(WIDTH / columns, 1.75)
    labels = [wrapped(label, width) for label, _ in strips]
    heading = LINE * (1.6 + max(label.count("\n") for label in labels))
    band = heading + len(strips[0][1]) * width * aspect
    canvas = Canvas(columns * width, band * math.ceil(len(strips) / columns))
    for index, (label, (_, contents)) in enumerate(zip(labels, strips, strict=True)):
        left, top = index % columns * width, index // columns * band + heading
        canvas.axes.text(left + (width - GAP) / 2, top - GAP, label, ha="center", va="bottom")
        for frame, content in enumerate(contents):
            canvas.picture(content, left, top + frame * width * aspect, width, width * aspect)
    return canvas.figure


def guidance(row: Row, gallery: Gallery) -> Figure:
    labels = {"input": "Input", "guide": "Depth guide", "style": "Target style sample", "output": name_of(row)}
    height, width = gallery.index.fixed[0].size
    return side_by_side([(label, gallery.fixed(role)) for role, label in labels.items()], height / width)


def predictions(strips: list[Strip], aspect: float, block: Block) -> Figure:
    """A row for each strip, since driving frames are wide, and a key to the colours below."""
    margin, key = 1.0, 0.12 + 0.14 * max(len(block.classes) // 7 + 1, 2)
    width = min((WIDTH - margin) / max(len(strips[0][1]), 2), HEIGHT / len(strips) / aspect)
    height = width * aspect
    canvas = Canvas(WIDTH, len(strips) * height + key)
    for index, (label, contents) in enumerate(strips):
        canvas.axes.text(margin - 0.06, (index + 0.5) * height, wrapped(label, margin - 0.06), ha="right", va="center")
        for frame, content in enumerate(contents):
            canvas.picture(content, margin + frame * width, index * height, width, height)
    top = len(strips) * height + 0.05
    if block.kind == "depth":
        place = canvas.axes.inset_axes((margin + 1.5, top, 3, 0.07), transform=canvas.axes.transData)
        ticks = (NEAR_M, 5, 10, 20, 40, FAR_M)
        scale = ScalarMappable(LogNorm(NEAR_M, FAR_M), "plasma_r")
        bar = canvas.figure.colorbar(scale, cax=place, orientation="horizontal")
        bar.set_ticks(ticks, labels=[f"{tick:g} m" for tick in ticks])
        bar.minorticks_off()
    elif block.kind == "classes":
        patches = [
            Patch(color=tuple(colour / 255), label=legible(name).replace("_", " "))
            for name, colour in zip([*block.classes, "not scored"], palette(block.classes), strict=False)
        ]
        legend = canvas.axes.legend(
            handles=patches, loc="upper center", ncols=7, frameon=False, handlelength=1, borderaxespad=0
        )
        legend.set_bbox_to_anchor(((WIDTH + margin) / 2, top), canvas.axes.transData)
    return canvas.figure


def bars(block: Block) -> Iterator[Figure]:
    """A panel for each metric that the method's variants have. Bars start at zero."""
    columns = {
        metric: column
        for metric, column in block.columns.items()
        if any(row.cells[metric].finite for row in block.rows if not row.control)
    }
    if not columns:
        return
    down = math.ceil(len(columns) / 3)
    across = math.ceil(len(columns) / down)
    margin = min(1.9, 0.15 + max(len(name_of(row)) for row in block.rows) / LETTERS)
    panel = 0.24 * len(block.rows)
    height = down * (panel + 0.55) + 0.15
    figure = Figure(figsize=(WIDTH, height))
    pitch = (WIDTH - margin) / across
    for index, (metric, column) in enumerate(columns.items()):
        left, bottom = margin + index % across * pitch, height - (index // across + 1) * (height - 0.15) / down + 0.3
        axes = figure.add_axes((left / WIDTH, bottom / height, (pitch - 0.2) / WIDTH, panel / height))
        for position, row in enumerate(block.rows):
            cell = row.cells[metric]
            value, spread = (cell.mean or 0, cell.deviation) if cell.finite else (0, None)
            colour = GREY if row.control else PALE if row.ablation else BLUE
            axes.barh(position, value, 0.68, xerr=spread, color=colour, error_kw={"linewidth": 0.7, "capsize": 1.5})
            text, end = number(cell.mean, column.digits), max(value + (spread or 0), 0)
            axes.annotate(text, (end, position), (2, 0), textcoords="offset points", va="center", size=6)
        names = [wrapped(name_of(row), margin) for row in block.rows] if index % across == 0 else []
        axes.set_yticks(range(len(names)), names)
        axes.tick_params(axis="y", length=0)
        axes.set_ylim(len(block.rows) - 0.4, -0.6)
        axes.margins(x=0.28)
        axes.locator_params(axis="x", nbins=4)
        axes.set_title(
            column.label + {"lower": " ↓", "higher": " ↑", None: ""}[column.better], size=7.5, y=1, loc="left"
        )
    yield figure
