"""A family is a function that draws sizes, types and layouts, and gives a program on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from .draw import Draw

Invariant = Callable[..., Sequence[np.ndarray]]


class Program:
    """A JAX function and its inputs.

    With `ties`, its integer results are decided by rounded floats, so a few may rightly differ.
    An `invariant` turns results that are not unique, such as eigenvectors, into ones that are.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *inputs: np.ndarray,
        ties: bool = False,
        invariant: Invariant | None = None,
    ) -> None:
        self.function = function
        self.inputs = inputs
        self.ties = ties
        self.invariant = invariant

    def needs_x64(self) -> bool:
        """JAX's users turn 64-bit types on only when their data has them."""
        return any(x.real.dtype.itemsize == 8 for x in self.inputs)


@dataclass(frozen=True)
class Family:
    group: str
    make: Callable[[Draw], Program]

    @property
    def name(self) -> str:
        return self.make.__name__

    @property
    def field(self) -> str:
        return self.make.__module__.rpartition(".")[2]

    def draw(self, seed: int) -> tuple[Program, str]:
        """Also says what was drawn. Each family has its own stream, so others cannot change it."""
        draw = Draw(np.random.default_rng([seed, *self.name.encode()]))
        return self.make(draw), draw.description()


def matmul(make: Callable[[Draw], Program]) -> Family:
    """Marks a family whose time goes to matmuls, convolutions, FFTs or factorisations."""
    return Family("matmul", make)


def loop(make: Callable[[Draw], Program]) -> Family:
    """Marks any other family."""
    return Family("loop", make)


def by_name(*modules: ModuleType) -> dict[str, Family]:
    families: dict[str, Family] = {}
    for module in modules:
        for family in vars(module).values():
            if isinstance(family, Family) and families.setdefault(family.name, family) != family:
                raise ValueError(f"two families are named {family.name}")
    return families
