"""Draws one program's sizes, types, layouts and inputs, and remembers the choices."""

import math
from typing import TypeVar

import jax.numpy as jnp
import numpy as np

Range = tuple[float, float]
Option = TypeVar("Option")

TYPES = {
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "s8": np.int8,
    "s16": np.int16,
    "s32": np.int32,
    "s64": np.int64,
    "f16": np.float16,
    "bf16": jnp.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "c64": np.complex64,
    "c128": np.complex128,
}

# A type that is named more often is drawn more often.
REAL = ("f32", "f32", "f32", "f64")
COMPLEX = ("c64", "c64", "c64", "c128")
NEURAL = ("f32", "f32", "f32", "f32", "f16", "bf16")
HALF = ("f16", "bf16")

ATTEMPTS = 10_000


class Draw:
    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.type_name = "f32"
        self.choices: list[str] = []

    def description(self) -> str:
        return " ".join([self.type_name, *self.choices])

    def type(self, *names: str) -> None:
        """Draws the type of the program's data, which is otherwise f32."""
        self.type_name = names[self.random.integers(len(names))]

    def choice(self, **options: Option) -> Option:
        name = list(options)[self.random.integers(len(options))]
        self.choices.append(name)
        return options[name]

    def sizes(self, product: Range = (1, math.inf), **ranges: Range) -> list[int]:
        """Each size is log-uniform in its range, given that their product is in its own."""
        for _ in range(ATTEMPTS):
            sizes = [self.log_uniform(*bounds) for bounds in ranges.values()]
            if product[0] <= math.prod(sizes) <= product[1]:
                self.choices += [f"{name}={size}" for name, size in zip(ranges, sizes)]
                return sizes
        raise ValueError(f"sizes in {ranges} rarely have a product in {product}")

    def size(self, **one_range: Range) -> int:
        (size,) = self.sizes(**one_range)
        return size

    def log_uniform(self, least: float, greatest: float) -> int:
        return int(least * ((greatest + 1) / least) ** self.random.random())

    def array(self, values: np.ndarray, type: str | None = None) -> np.ndarray:
        return np.asarray(values).astype(TYPES[type or self.type_name], order="C")

    def normal(self, *shape: int, scale: float = 1, mean: float = 0) -> np.ndarray:
        values = self.random.standard_normal(shape)
        if self.type_name in COMPLEX:
            values = values + 1j * self.random.standard_normal(shape)
        return self.array(values * scale + mean)

    def uniform(self, *shape: int, low: float = 0, high: float = 1) -> np.ndarray:
        return self.array(self.random.uniform(low, high, shape))

    def weights(self, *shape: int) -> np.ndarray:
        """Keeps a layer's variance, if the last axis is that of its outputs."""
        return self.normal(*shape, scale=math.prod(shape[:-1]) ** -0.5)

    def integers(self, *shape: int, low: int = 0, high: int, type: str | None = None) -> np.ndarray:
        return self.random.integers(low, high, shape, TYPES[type or self.type_name])

    def indices(self, *shape: int, below: int) -> np.ndarray:
        return self.integers(*shape, high=below, type="s32")

    def mask(self, *shape: int, share: float = 0.5) -> np.ndarray:
        return self.random.random(shape) < share

    def key(self) -> np.ndarray:
        """A key for `jax.random`."""
        return self.integers(2, high=2**32, type="u32")
