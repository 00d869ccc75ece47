"""Decides whether two engines' results differ by more than rounding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tolerance:
    floats: Mapping[str, float]
    """By type, the greatest error, over the element's magnitude plus its array's mean one."""
    integers: float = 0
    """The share of integers that may differ, where rounding can break a near tie either way."""
    floor: float = 0
    """Added to the magnitudes, for results that are nothing but rounding error."""


def by_type(half: float, bfloat: float, single: float, double: float) -> dict[str, float]:
    reals = {"float16": half, "bfloat16": bfloat, "float32": single, "float64": double}
    return reals | {"complex64": single, "complex128": double}


# Whole models gather the errors of hundreds of layers.
FIXED = Tolerance(by_type(2e-3, 2e-3, 2e-3, 1e-10), integers=2e-3, floor=1e-5)

# Eight times the epsilon of a 16-bit type, whose intermediate values an engine may keep wider.
SWEEP = Tolerance(by_type(2**-7, 2**-4, 1e-4, 1e-10))
SWEEP_WITH_TIES = Tolerance(SWEEP.floats, integers=1e-3)


def disagreement(
    expected: Sequence[np.ndarray], actual: Sequence[np.ndarray], tolerance: Tolerance
) -> str | None:
    for index, (wanted, found) in enumerate(zip(expected, actual, strict=True)):
        if wanted.dtype.kind in "biu":
            if (count := np.count_nonzero(wanted != found)) > tolerance.integers * wanted.size:
                return f"result {index} differs in {count} of {wanted.size} elements"
        else:
            allowed = tolerance.floats[wanted.dtype.name]
            if (error := relative_error(wanted, found, tolerance.floor)) > allowed:
                return f"result {index} differs by {error:.2g}, and {allowed:.2g} is allowed"
    return None


def relative_error(expected: np.ndarray, actual: np.ndarray, floor: float) -> float:
    """Infinite if either side has an element that is not finite."""
    expected, actual = (x.astype(np.result_type(x.dtype, np.float32)) for x in (expected, actual))
    magnitudes = np.abs(expected)
    scale = magnitudes + magnitudes.mean() + floor + np.finfo(magnitudes.dtype).tiny
    error = float((np.abs(expected - actual) / scale).max())
    return np.inf if np.isnan(error) else error
