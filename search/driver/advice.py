"""What to tell a user whose run has too many workers for its searches, or too few."""

import copy
from collections.abc import Sequence

from cgray.cluster.launch import is_shared
from search.algorithm import Algorithm
from search.driver.algorithms import MAX_PARAMETER, Variant
from search.driver.settings import Cluster

# A few more workers than a search asks for still get some work.
_IDLE_RATIO = 1.5


def more_workers(cluster: Cluster, queued: int) -> str:
    """`queued` counts the searches for which the workers have no room."""
    if queued <= 0 or cluster.max_workers or cluster.workers or not is_shared(cluster.address):
        return ""
    return (
        f"{queued:,} more search{'es are' if queued > 1 else ' is'} waiting for a worker. If this "
        "cluster has an autoscaler, cluster.max_workers=N lets cgray ask it for up to N CPUs."
    )


def idle_workers(chosen: Sequence[Variant], searches: int, workers: int) -> str:
    """Which key to raise, if this many searches by each algorithm would leave workers idle."""
    busy = searches * sum(x.algorithm._cgray_most_workers for x in chosen)
    if not searches or workers <= _IDLE_RATIO * busy:
        return ""
    is_alone = len({x.name for x in chosen}) == 1
    keys = {
        f"algorithm.{'' if is_alone else f'{name}.'}lookahead": min(
            MAX_PARAMETER, _for_each_worker(algorithm) * -(-workers // (searches * len(chosen)))
        )
        for name, _, algorithm in chosen
    }
    raised = " ".join(f"{key}={value}" for key, value in keys.items())
    return f"only about {busy:,} of the {workers:,} workers will be busy. To use all, give {raised}"


def _for_each_worker(algorithm: Algorithm) -> int:
    """The lookahead that keeps one worker busy."""
    (wide := copy.copy(algorithm)).lookahead = MAX_PARAMETER
    return MAX_PARAMETER // wide._cgray_most_workers
