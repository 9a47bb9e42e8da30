"""The task networks: what their outputs mean, and their supervised losses."""

from typing import Any

from bench.api import Setup
from bench.registry import lookup
from bench.tasks.depth import DepthNetwork
from bench.tasks.network import TaskNetwork, task_encoder
from bench.tasks.segmentation import SegmentationNetwork

__all__ = ["TaskNetwork", "task_encoder", "task_network"]

NETWORKS: dict[str, type[DepthNetwork | SegmentationNetwork]] = {
    "depth": DepthNetwork,
    "segmentation": SegmentationNetwork,
}


def task_network(setup: Setup, *, task: str, **settings: Any) -> TaskNetwork:
    """The network for the settings that a supervised stage is given."""
    return lookup("task network", task, NETWORKS)(setup, **settings)
