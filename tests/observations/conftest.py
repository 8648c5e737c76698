import pytest

import cgray


@pytest.fixture(scope="module")
def env():
    with cgray.make(benchmark="crc32") as env:
        yield env


@pytest.fixture
def load(env, tmp_path):
    """Start an episode on some IR, and give its observations."""

    def load(text):
        (tmp_path / "case.ll").write_text(text)
        env.reset(benchmark=tmp_path / "case.ll")
        return env.observation

    return load
