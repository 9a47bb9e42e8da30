"""Aligned twins across two domains: joined for paired scores, parted for unpaired training."""

from collections.abc import Sequence
from dataclasses import replace

from bench.data.dataset import Frame
from bench.errors import BenchError


def with_pairs(source: Sequence[Frame], target: Sequence[Frame]) -> list[Frame]:
    """The source frames that have a twin in `target`, with its image as the field `pair`."""
    twins = {frame.scene: frame.fields["image"] for frame in reversed(target) if frame.scene is not None}
    return [
        replace(frame, fields={**frame.fields, "pair": twins[frame.scene]})
        for frame in source
        if frame.scene is not None and frame.scene in twins
    ]


def disjoint(source: Sequence[Frame], target: Sequence[Frame]) -> tuple[list[Frame], list[Frame]]:
    """Deal the scenes that both have to each in turn, in the source's order, so that no twins remain."""
    in_target = {frame.scene for frame in target if frame.scene is not None}
    shared = list(dict.fromkeys(frame.scene for frame in source if frame.scene in in_target))
    if len(shared) == 1 and all(frame.scene in shared for frame in target):  # dealing would leave the target empty
        if all(frame.scene in shared for frame in source):
            raise BenchError("The two domains show one and the same scene. Unpaired training needs at least two.")
        return [frame for frame in source if frame.scene not in shared], list(target)
    for_source, for_target = set(shared[::2]), set(shared[1::2])
    return (
        [frame for frame in source if frame.scene not in for_target],
        [frame for frame in target if frame.scene not in for_source],
    )
