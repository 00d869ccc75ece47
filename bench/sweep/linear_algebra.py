"""Dense and structured matrices, and their factorisations."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .draw import REAL, Draw
from .family import Program, loop, matmul


def well_conditioned(draw: Draw, *batch: int, side: int) -> np.ndarray:
    """Singular values are between about 1 and 5. Rows are shuffled, so that solving must pivot."""
    matrices = draw.normal(*batch, side, side, scale=side**-0.5) + 3 * np.eye(side)
    return draw.array(draw.random.permutation(matrices, axis=-2))


def tall(draw: Draw) -> np.ndarray:
    draw.type(*REAL)
    return draw.normal(*draw.sizes((2e4, 5e5), rows=(500, 2e4), columns=(8, 100)))


@loop
def symmetric_part(draw: Draw) -> Program:
    draw.type("f32", "f32", "f64", "c64")
    side = draw.size(side=(400, 2200))
    return Program(lambda a: (a + a.conj().T) / 2, draw.normal(side, side))


@loop
def permute_axes(draw: Draw) -> Program:
    draw.type("f32", "f32", "f64", "bf16", "u8")
    shape = draw.sizes((3e5, 6e6), a=(3, 200), b=(3, 200), c=(3, 200), d=(3, 200))
    order = draw.choice(acbd=(0, 2, 1, 3), adbc=(0, 3, 1, 2), cdab=(2, 3, 0, 1), dcba=(3, 2, 1, 0))
    return Program(lambda x: x.transpose(order), draw.uniform(*shape, high=256))


@loop
def kronecker_product(draw: Draw) -> Program:
    draw.type("f32", "f64", "c64")
    outer, inner = draw.sizes((400, 2200), outer=(10, 600), inner=(2, 40))
    return Program(jnp.kron, draw.normal(outer, outer), draw.normal(inner, inner))


@loop
def tridiagonal_solves(draw: Draw) -> Program:
    draw.type(*REAL)
    length, systems = draw.sizes((4e4, 2e6), length=(100, 3e4), systems=(1, 1000))

    def eliminate(
        last: tuple[Array, Array], row: tuple[Array, ...]
    ) -> tuple[tuple[Array, ...], ...]:
        below, middle, above, right = row
        pivot = middle - below * last[0]
        return ((above / pivot, (right - below * last[1]) / pivot),) * 2

    def thomas(*bands: Array) -> Array:
        zero = jnp.zeros_like(bands[0][0])
        _, rows = lax.scan(eliminate, (zero, zero), bands)
        return lax.scan(lambda x, row: (row[1] - row[0] * x,) * 2, zero, rows, reverse=True)[1]

    below, middle, above, right = draw.uniform(4, length, systems, low=-1)
    return Program(thomas, below, middle + 4, above, right)


@matmul
def matrix_product(draw: Draw) -> Program:
    draw.type(*REAL)
    m, k, n = draw.sizes((2e7, 1.5e9), m=(100, 2000), k=(100, 2000), n=(100, 2000))
    left, right = draw.choice(nn=("mk", "kn"), nt=("mk", "nk"), tn=("km", "kn"))
    sizes = {"m": m, "k": k, "n": n}
    return Program(
        lambda a, b: jnp.einsum(f"{left},{right}->mn", a, b),
        *(draw.normal(*(sizes[axis] for axis in axes)) for axes in (left, right)),
    )


@matmul
def power_iteration(draw: Draw) -> Program:
    draw.type(*REAL)
    side, steps = draw.sizes(side=(200, 1500), steps=(10, 50))

    def dominant(a: Array, start: Array) -> Array:
        def step(_: Array, v: Array) -> Array:
            v = a @ v
            return v / jnp.linalg.norm(v)

        return lax.fori_loop(0, steps, step, start)

    return Program(dominant, draw.uniform(side, side), draw.uniform(side))


@matmul
def inverse(draw: Draw) -> Program:
    draw.type(*REAL)
    return Program(jnp.linalg.inv, well_conditioned(draw, side=draw.size(side=(80, 800))))


@matmul
def small_solves(draw: Draw) -> Program:
    draw.type(*REAL)
    systems, side = draw.sizes((2e3, 6e4), systems=(100, 1e4), side=(3, 24))
    return Program(
        jnp.linalg.solve, well_conditioned(draw, systems, side=side), draw.normal(systems, side, 1)
    )


@matmul
def tall_qr(draw: Draw) -> Program:
    def positive(q: np.ndarray, r: np.ndarray) -> list[np.ndarray]:
        signs = np.sign(r.diagonal())
        return [q * signs, signs[:, None] * r]

    return Program(jnp.linalg.qr, tall(draw), invariant=positive)


@matmul
def thin_svd(draw: Draw) -> Program:
    return Program(
        lambda a: jnp.linalg.svd(a, full_matrices=False),
        tall(draw),
        invariant=lambda u, values, vt: [values, u * values @ vt, u @ vt],
    )


@matmul
def singular_values(draw: Draw) -> Program:
    return Program(jnp.linalg.svdvals, tall(draw))
