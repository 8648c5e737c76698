"""OpenTuner's default search as an algorithm, to measure against. Install `opentuner` first."""

import logging
import random
from collections import deque
from dataclasses import dataclass

from search.techniques.slots import Slots


@dataclass(kw_only=True)
class OpenTuner(Slots):
    lookahead: int = 4  # OpenTuner's own default for `--parallelism`.

    def start(self, problem, rng):
        import opentuner
        from opentuner.api import TuningRunManager
        from opentuner.measurement.interface import DefaultMeasurementInterface
        from opentuner.search import manipulator

        super().start(problem, rng)
        random.seed(rng.getrandbits(32))  # OpenTuner draws from the global generator.
        space = manipulator.ConfigurationManipulator()
        for place, count in enumerate(self.counts):
            if self.is_ordered[place]:
                space.add_parameter(manipulator.IntegerParameter(str(place), 0, count - 1))
            else:
                space.add_parameter(manipulator.EnumParameter(str(place), range(count)))
        args = opentuner.default_argparser().parse_args(["--database=sqlite://", "--no-dups"])
        interface = DefaultMeasurementInterface(args=args, manipulator=space)
        # As the other peers are, it is told of the baseline.
        interface.seed_configurations = lambda: [{str(n): x for n, x in enumerate(self.origin)}]
        opentuner.tuningrunmain.init_logging = lambda: None  # It would write opentuner.log.
        logging.getLogger("opentuner").setLevel(logging.ERROR)
        self._tuner, self._pending = TuningRunManager(interface, args), deque()

    def ask(self):
        for _ in range(1 if self._pending else 1000):  # It gives None for a repeated candidate.
            if wanted := self._tuner.get_next_desired_result():
                self._pending.append(wanted)
                chosen = wanted.configuration.data
                return self.recipe([chosen[str(place)] for place in range(len(self.counts))])
        return None

    def tell(self, evaluation):
        from opentuner.resultsdb.models import Result

        self._tuner.report_result(self._pending.popleft(), Result(time=self.loss(evaluation)))
