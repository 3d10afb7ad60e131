"""The labels that the hierarchy is fitted on."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from tilegate.contract import Array
from tilegate.errors import InputError
from tilegate_training.intent.questions import LAYERS, YES

MISSING = -1


@dataclass(frozen=True)
class Labels:
    answers: Mapping[str, Array]
    """For each of `LAYERS`, `(rows, questions)` indices into a question's values.

    An attribute or mood may be MISSING, and intent may not.
    """
    groups: Array
    """`(rows,)`. Rows with the same number, such as one person's pictures, share a fold."""

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)({n: a[rows] for n, a in self.answers.items()}, self.groups[rows])

    @property
    def yes(self) -> Array:
        """`(rows,)` booleans."""
        yes: Array = self.answers["intent"][:, 0] == YES
        return yes

    def numbers(self, layer: str) -> Array:
        """A layer's answers by their published numbers, `(rows, questions)`.

        MISSING comes out as one less than the question's first number.
        """
        numbers: Array = self.answers[layer] + np.array([q.first_number for q in LAYERS[layer]])
        return numbers


def load_arrays(path: Path, features: str) -> tuple[Array, Labels]:
    """The `(rows, width)` array named `features`, and the labels, of an .npz file.

    It has `attributes` `(rows, 17)`, `moods` `(rows, 5)` and `intent` `(rows,)` by their
    published numbers, and `person` `(rows,)`.
    """
    names = (features, *LAYERS, "person")
    with _opened(path) as file:
        if absent := [name for name in names if name not in file]:
            raise InputError(f"{path} has no array {absent[0]!r}, only {', '.join(file)}")
        arrays = {name: file[name] for name in names}
    rows = arrays["person"].size
    matrix = arrays[features]
    if matrix.ndim != 2 or len(matrix) != rows or not np.isfinite(matrix).all():
        raise InputError(f"{path}: {features!r} must be {rows} rows of finite numbers")
    answers = {}
    for name, questions in LAYERS.items():
        numbers = arrays[name]
        if numbers.shape[:1] != (rows,) or numbers.size != rows * len(questions):
            raise InputError(f"{path}: {name!r} must have {rows} rows of {len(questions)}")
        indices = numbers.reshape(rows, -1) - np.array([q.first_number for q in questions])
        for question, column in zip(questions, indices.T, strict=True):
            if not np.isin(column, range(len(question.values))).all():
                raise InputError(f"{path}: {name!r} has a number that {question.name} cannot take")
        answers[name] = indices.astype(np.int64)
    return matrix.astype(np.float32), Labels(answers, arrays["person"].ravel())


def feature_names(path: Path) -> list[str]:
    """The two-dimensional arrays of an .npz file that are not labels."""
    with _opened(path) as file:
        names = [name for name in file if name not in LAYERS and file[name].ndim == 2]
    if not names:
        raise InputError(f"{path} has no array of features")
    return names


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Array]]:
    try:
        with path.open("rb") as stream, np.load(stream) as file:
            yield file
    except (ValueError, TypeError, EOFError, zipfile.error) as error:
        raise InputError(f"{path} is not an .npz file of plain arrays") from error
