"""Several techniques at once, each with a share of the work that follows what it has saved."""

from collections import deque
from collections.abc import Sequence

from search import Evaluation, Recipe
from search.techniques import Strategy

# A technique's savings count half as much after this share of all the work that it has had.
_MEMORY, _LEAST_MEMORY = 0.25, 8.0
_LEAST_SHARE = 0.08
_FIRST_WORK = 3.0


class Technique(Strategy):
    """It counts what it has asked for and found. Generating code for the module is 1 of work."""

    work = 0.0
    saved = 0.0
    """As a share of the cost."""
    promise = 0.0
    """What it is expected to save for each unit of its first work."""


class _Account:
    def __init__(self, technique: Technique) -> None:
        self.technique, self.turn, self._seen = technique, 0.0, 0.0
        self._saved, self._work, self._told = technique.promise * _LEAST_MEMORY, _LEAST_MEMORY, 0.0

    @property
    def rate(self) -> float:
        return self._saved / self._work

    def note(self, work: float) -> None:
        self._told += work
        kept = 0.5 ** (work / max(_LEAST_MEMORY, _MEMORY * self._told))
        self._saved = self._saved * kept + self.technique.saved - self._seen
        self._work, self._seen = self._work * kept + work, self.technique.saved


class Shared:
    """One that awaits its scores leaves its turn to the others, so no worker waits for it."""

    def __init__(self, techniques: Sequence[Technique]) -> None:
        self._accounts = [_Account(x) for x in techniques]
        best = max(x.promise for x in techniques)
        for account in self._accounts:  # One that promises little waits for its first turn too.
            account.turn = _FIRST_WORK * (best / account.technique.promise - 1)
        self._asked: deque[tuple[_Account, float]] = deque()
        self.done = 0.0
        """The work that has been told."""
        self.awaited = 0.0
        """How many candidates await their scores. A small one counts as a part of one."""

    def ask(self) -> Recipe | None:
        best = max(x.rate for x in self._accounts)
        ranked = sorted(self._accounts, key=lambda x: (x.turn, -x.rate))
        for place, account in enumerate(ranked):
            before = account.technique.work
            if (recipe := account.technique.ask()) is not None:
                work = account.technique.work - before
                for passed in ranked[:place]:  # Turns that it had no use for are not saved up.
                    passed.turn = max(passed.turn, account.turn - _LEAST_MEMORY)
                account.turn += work / max(_LEAST_SHARE, account.rate / best if best else 1)
                self._asked.append((account, work))
                self.awaited += min(1.0, work)
                return recipe
        return None

    def tell(self, evaluation: Evaluation) -> None:
        account, work = self._asked.popleft()
        account.technique.tell(evaluation)
        account.note(work)
        self.done += work
        self.awaited = self.awaited - min(1.0, work) if self._asked else 0.0
