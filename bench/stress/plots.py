"""A stress test's results against the visibility in metres, or against the strength where that is not known."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.report.stress import HEADINGS, series, title
from bench.schema.stress import Condition, Stress
from bench.support.files import atomic

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CLASSES = 8  # the most that one panel can tell apart
TICKS = 8


def overall(stress: Stress, path: Path) -> None:
    """Save each translator's result, with the control as a line. Metres and strengths have a panel each."""

    def value(one: Condition) -> float | None:
        return one.accuracy[stress.main] if stress.main else one.agreement

    control, translators = stress.conditions[0], series(stress)
    kinds = [[name for name, own in translators.items() if _in_metres(own) == metres] for metres in (True, False)]
    groups = [names for names in kinds if names] or [[]]
    figure, panels = _figure(stress, len(groups))
    for axes, names in zip(panels, groups, strict=True):
        if (level := value(control)) is not None:
            axes.axhline(level, color="grey", linestyle="--", label=f"{control.translator} (control)")
        for name in names:
            own, colour = translators[name], f"C{list(translators).index(name)}"
            axes.plot(_places(own), np.array([value(one) for one in own], float), "o-", color=colour, label=name)
        _finish(axes, [one for name in names for one in translators[name]])
        axes.set_ylabel(HEADINGS[stress.main] if stress.main else "Agreement with the clear frames")
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        if axes.lines:
            axes.legend(frameon=False)
    _save(figure, path)


def recall(stress: Stress, path: Path) -> None:
    """Save the recall of the commonest classes as a share of the clear frames', with a panel for each translator."""
    translators = series(stress)
    classes = [
        (loss.group, loss.boxes, loss.recall) for loss in stress.clear_losses if loss.by == "class" and loss.recall
    ]
    figure, panels = _figure(stress, len(translators))
    for axes, (translator, own) in zip(panels, translators.items(), strict=True):
        lines, labels = [], []
        for name, boxes, clear in classes[:CLASSES]:
            recalls = [loss.recall for one in own for loss in one.losses if (loss.by, loss.group) == ("class", name)]
            lines += axes.plot(_places(own), np.array(recalls, float) / clear, "o-", markersize=4, clip_on=False)
            labels.append(f"{name[:24]} ({boxes:,})")
        axes.axhline(0.5, color="grey", linestyle=":")
        _finish(axes, own)
        axes.set(ylabel="Recall over the clear frames'", ylim=(0, max(1.05, axes.get_ylim()[1])))
        axes.set_title(translator, fontsize=9, loc="left")
        legend = axes.legend(
            lines, labels, frameon=False, title="Class (boxes)", loc="upper left", bbox_to_anchor=(1, 1)
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    _save(figure, path)


def _in_metres(conditions: Sequence[Condition]) -> bool:
    return any(one.visibility_m for one in conditions)


def _places(conditions: Sequence[Condition]) -> np.ndarray:
    """Where each condition goes on the axis. In metres, a strength of 0 has no place."""
    metres = _in_metres(conditions)
    return np.array([one.visibility_m if metres else one.strength for one in conditions], float)


def _figure(stress: Stress, panels: int) -> "tuple[Figure, list[Axes]]":
    from matplotlib.figure import Figure

    figure = Figure((6.4, 0.6 + 3.2 * panels), dpi=150, layout="constrained")
    figure.suptitle(title(stress).replace("$", r"\$"), fontsize=10, wrap=True)
    return figure, list(figure.subplots(panels, squeeze=False)[:, 0])


def _finish(axes: "Axes", conditions: Sequence[Condition]) -> None:
    """Draw the axis of fog, which gets denser to the right in either unit."""
    if metres := sorted({one.visibility_m for one in conditions if one.visibility_m}):
        ticks = metres[:: -(-len(metres) // TICKS)]
        axes.set(xlabel="Visibility (m)", xscale="log", xlim=(1.15 * metres[-1], metres[0] / 1.15))
        axes.set_xticks(ticks, [f"{round(tick, 1):g}" for tick in ticks])
        axes.minorticks_off()
    else:
        axes.set_xlabel("Strength")
        axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)


def _save(figure: "Figure", path: Path) -> None:
    with atomic(path) as partial:
        figure.savefig(partial)
