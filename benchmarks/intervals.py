"""How often the kernel distances' 95% intervals cover the truth, in simulation. It prints docs/statistics.md's table.

    python benchmarks/intervals.py

Two translators move the features of the same inputs, whose variance is half between drives and half within them.
"""

import numpy as np

from bench.data.dataset import Frame
from bench.metrics import kernels
from bench.report.statistics import Measurement, interval

FEATURES = 11
UNEQUAL = [2, 2, 3, 3, 4, 4, 6, 7, 10]
CASES = {
    "40 single frames; 100": {"inputs": [1] * 40},
    "8 single frames; 8": {"inputs": [1] * 8, "targets": [1] * 8},
    "41 frames of 9 drives; 100": {"inputs": UNEQUAL},
    "The same, skewed (exponential)": {"inputs": UNEQUAL, "skewed": True},
    "The same, with two equally good translators": {"inputs": UNEQUAL, "offsets": (0.8, 0.8)},
    "The same, with two that match the target": {"inputs": UNEQUAL, "offsets": (0, 0)},
    "41 frames of 9 drives; 60 of 4 other drives": {"inputs": UNEQUAL, "targets": [15] * 4},
    "41 frames of 9 drives; their twins": {"inputs": UNEQUAL, "twins": True},
}


def frames(side, sizes):
    drives = np.repeat(np.arange(len(sizes)), sizes)
    return [Frame(f"{side}{at}", {}, f"{side}{one}" if sizes[one] > 1 else None) for at, one in enumerate(drives)]


def coverage(kernel, repeats, inputs, targets=(1,) * 100, offsets=(0.6, 0.8), skewed=False, twins=False):
    """The share of intervals that hold the first translator's true distance, and the true difference of the two."""
    random = np.random.default_rng(0)

    def scenes(sizes):
        def noise(count):
            return random.exponential(size=(count, FEATURES)) - 1 if skewed else random.normal(size=(count, FEATURES))

        return (np.repeat(noise(len(sizes)), sizes, 0) + noise(sum(sizes))) / np.sqrt(2)

    def translated(features, offset):
        return 0.9 * features + np.sqrt(1 - 0.9**2) * random.normal(size=features.shape) + offset

    def true(offset):
        """From the kernel's mean over many independent pairs."""
        draws = []
        for _ in range(60):
            first, second, third, fourth = (translated(scenes([1] * 300), 0) for _ in range(4))
            for sign in (1, -1) if not skewed else (1,):  # mirrored features cancel most of the error
                x, other_x, y, other_y = sign * first + offset, sign * second + offset, sign * third, sign * fourth
                terms = kernel(x, other_x) + kernel(y, other_y) - kernel(x, other_y) - kernel(y, other_x)
                draws.append(terms.mean())
        return np.mean(draws)

    def measured(outputs, reference):
        value, jackknife = kernels.distance(kernel, outputs, reference, units)
        return [Measurement({"distance": value}, [], details={kernels.stored_as("distance"): jackknife.model_dump()})]

    units = kernels.Units.of(frames("input", inputs), frames("input", inputs) if twins else frames("target", targets))
    truth = {offset: true(offset) for offset in set(offsets)}
    covered = []
    for _ in range(repeats):
        source = scenes(inputs)
        reference = translated(source if twins else scenes(targets), 0)
        first, second = (measured(translated(source, offset), reference) for offset in offsets)
        alone, lead = interval(first, "distance"), interval(first, "distance", second)
        true_lead = truth[offsets[0]] - truth[offsets[1]]
        covered.append((alone.low <= truth[offsets[0]] <= alone.high, lead.low <= true_lead <= lead.high))
    return np.mean(covered, 0)


def main():
    print("| Inputs; target images | Energy: a score | A difference | Cubic: a score | A difference |")
    print("| --- " * 5 + "|")
    for name, case in CASES.items():
        shares = [share for kernel in (kernels.energy, kernels.cubic) for share in coverage(kernel, 1500, **case)]
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
