"""How many samples a candidate gets. The clock is simulated, so no machine's load can matter."""

import math
from collections import Counter
from types import SimpleNamespace

import pytest

from cgray.compilers.artifact import Artifact
from cgray.evaluation import sampling
from cgray.evaluation.outcomes import Measurement
from cgray.evaluation.sampling import Calibration, Rounds, Sampler, Samples
from search import Recipe


@pytest.mark.parametrize(
    ("seconds", "slower", "drift", "bar", "gains"),
    [
        pytest.param(0.1, 0.9, 1, 0.0, 10, id="a leader gets every round"),
        pytest.param(0.1, 1.1, 1, 0.0, 2, id="one a little behind gets two"),
        pytest.param(0.1, 1.2, 1, 0.0, 1, id="one far behind is ruled out by its first run"),
        pytest.param(0.1, 1.0, 1, math.log(1.2), 1, id="so is one far behind a faster leader"),
        pytest.param(0.01, 1.2, 1, 0.0, 2, id="a short first run rules nothing out"),
        pytest.param(0.1, 0.9, 2, 0.0, 10, id="nor does a machine that has slowed"),
        pytest.param(0.1, 1.2, 1, None, 10, id="nor does anything without a bar"),
    ],
)
def test_repeats_go_to_contenders(seconds, slower, drift, bar, gains, monkeypatch):
    costs, runs = {b"baseline": seconds * drift, b"candidate": seconds * drift * slower}, Counter()

    def measure(artifact):
        runs[artifact.code] += 1
        return Measurement(costs[artifact.code], {})

    clock = SimpleNamespace(monotonic=lambda: sum(costs[code] * runs[code] for code in costs))
    monkeypatch.setattr(sampling, "time", clock)
    baseline, candidate = (Artifact(None, Recipe(), b"", code, {}) for code in costs)
    sampler, samples = Sampler(measure, baseline, Calibration(seconds, seconds, seconds)), Samples()
    sampler.sample([(candidate, samples)], Rounds(10, bar=bar), math.inf)
    assert samples.gains == pytest.approx([-math.log(slower)] * gains)
    assert runs[b"candidate"] == (1 if gains == 1 else 1 + gains)
