"""Sets of benchmarks, and finding them from what a user types as `benchmark=`."""

from cgray.datasets.dataset import Dataset
from cgray.datasets.registry import Datasets, count_sources, find_sources, is_collection

__all__ = ["Dataset", "Datasets", "count_sources", "find_sources", "is_collection"]
