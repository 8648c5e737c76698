"""inst2vec (Ben-Nun et al., 2018): a learnt vector for each statement."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from gymnasium import spaces

from cgray.base.files import cache_folder
from cgray.observations import vocabulary
from cgray.observations.ir import IR
from cgray.observations.spec import Instance, ObservationSpec, Rows, Scalar
from cgray.observations.statements import statements
from cgray.observations.vocabulary import UNKNOWN, WIDTH


class Inst2vec:
    """`env.inst2vec`. Only `preprocess` works before the vocabulary is downloaded."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        folder = folder or os.environ.get("CGRAY_INST2VEC") or cache_folder() / "inst2vec"
        self._folder = Path(folder).expanduser().absolute()

    def download(self) -> Path:
        """Fetch the vocabulary, unless it is there already. Returns its folder."""
        if not vocabulary.is_present(self._folder):
            vocabulary.download(self._folder)
        return self._folder

    @property
    def vocab(self) -> dict[str, int]:
        return vocabulary.load(self._folder).entries

    @property
    def embeddings(self) -> np.ndarray:
        return vocabulary.load(self._folder).embeddings

    def preprocess(self, ir: str) -> list[str]:
        return statements(ir)

    def encode(self, preprocessed: Iterable[str]) -> list[int]:
        find = vocabulary.load(self._folder).rows.get
        return [find(statement, UNKNOWN) for statement in preprocessed]

    def embed(self, encoded: Sequence[int] | np.ndarray) -> np.ndarray:
        return self.embeddings.take(np.asarray(encoded, np.intp), axis=0)


def observations(encoder: Inst2vec) -> Iterator[ObservationSpec]:
    text = IR.derive("Inst2vecPreprocessedText", encoder.preprocess, Instance(list), [])
    indices = text.derive(
        "Inst2vecEmbeddingIndices",
        lambda lines: np.array(encoder.encode(lines), np.int32),
        Rows(Scalar(0, UNKNOWN, np.int32)),
        np.array([UNKNOWN], np.int32),
    )
    space = Rows(spaces.Box(-np.inf, np.inf, (WIDTH,), np.float32))
    yield from (text, indices)
    yield indices.derive("Inst2vec", encoder.embed, space, np.zeros((1, WIDTH), np.float32))
