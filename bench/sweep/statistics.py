"""Descriptive statistics, clustering and inference."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .draw import NEURAL, REAL, Draw
from .family import Program, loop, matmul


@loop
def moments(draw: Draw) -> Program:
    draw.type(*REAL)
    rows, columns = draw.sizes((2e5, 6e6), rows=(100, 2e5), columns=(5, 2000))
    axis = draw.choice(of_columns=0, of_rows=1)

    def describe(x: Array) -> tuple[Array, ...]:
        mean, deviation = x.mean(axis, keepdims=True), x.std(axis, keepdims=True)
        z = (x - mean) / deviation
        return mean, deviation, (z**3).mean(axis), (z**4).mean(axis)

    return Program(describe, draw.normal(rows, columns) ** 2)


@loop
def min_max_scaling(draw: Draw) -> Program:
    draw.type(*REAL)
    count = draw.size(count=(1e5, 4e6))

    def widen(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        return jnp.minimum(a[0], b[0]), jnp.maximum(a[1], b[1])

    def scale(x: Array) -> Array:
        infinity = x.dtype.type(np.inf)
        least, greatest = lax.reduce((x, x), (infinity, -infinity), widen, (0,))
        return (x - least) / (greatest - least)

    return Program(scale, draw.normal(count))


@loop
def welford_variance(draw: Draw) -> Program:
    draw.type(*REAL)
    rows, columns = draw.sizes((5e4, 2e6), rows=(20, 2e4), columns=(20, 5000))
    axis = draw.choice(of_columns=0, of_rows=1)

    def merge(a: tuple[Array, ...], b: tuple[Array, ...]) -> tuple[Array, ...]:
        count, gap = a[0] + b[0], b[1] - a[1]
        share = b[0] / jnp.maximum(count, 1)
        return count, a[1] + gap * share, a[2] + b[2] + gap * gap * a[0] * share

    def variance(x: Array) -> tuple[Array, Array]:
        singles = jnp.ones_like(x), x, jnp.zeros_like(x)
        count, mean, squares = lax.reduce(singles, (x.dtype.type(0),) * 3, merge, (axis,))
        return mean, squares / count

    return Program(variance, draw.normal(rows, columns, mean=2))


@loop
def predicted_classes(draw: Draw) -> Program:
    draw.type(*NEURAL)
    rows, classes = draw.sizes((2e5, 6e6), rows=(1e4, 1e6), classes=(2, 40))
    return Program(lambda scores: scores.argmax(1), draw.normal(rows, classes))


@loop
def weighted_histogram(draw: Draw) -> Program:
    draw.type(*REAL)
    count, bins = draw.sizes(count=(2e4, 6e5), bins=(10, 500))
    return Program(
        lambda x, edges, weights: jnp.histogram(x, edges, weights=weights)[0],
        draw.normal(count),
        draw.array(np.linspace(-3, 3, bins + 1)),
        draw.uniform(count),
    )


@loop
def quartiles(draw: Draw) -> Program:
    draw.type(*REAL)
    rows, columns = draw.sizes((5e3, 2e5), rows=(7, 5000), columns=(7, 5000))
    axis = draw.choice(of_columns=0, of_rows=1)
    return Program(
        lambda x: jnp.quantile(x, jnp.array([0.25, 0.5, 0.75]), axis), draw.normal(rows, columns)
    )


@loop
def order_by_two_keys(draw: Draw) -> Program:
    draw.type(*REAL)
    rows, groups = draw.sizes(rows=(3e3, 1e5), groups=(5, 1000))
    return Program(
        lambda group, value: jnp.lexsort((value, group)),
        draw.indices(rows, below=groups),
        draw.normal(rows),
    )


@loop
def impute_missing(draw: Draw) -> Program:
    draw.type(*REAL)
    rows, columns = draw.sizes((2e5, 6e6), rows=(1000, 5e5), columns=(3, 300))
    table = draw.normal(rows, columns, mean=1)
    table[draw.mask(rows, columns, share=0.1)] = np.nan
    return Program(lambda x: jnp.where(jnp.isnan(x), jnp.nanmean(x, 0), x), table)


@loop
def k_means_step(draw: Draw) -> Program:
    count, clusters, width = draw.sizes((1e6, 5e7), points=(2e3, 1e5), k=(3, 40), width=(2, 100))

    def step(points: Array, centres: Array) -> tuple[Array, Array]:
        nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
        totals = jax.ops.segment_sum(points, nearest, clusters)
        return nearest, totals / jnp.bincount(nearest, length=clusters)[:, None]

    # Clusters are well apart, so that rounding moves no point to another.
    centres = draw.normal(clusters, width)
    centres[:, 0] = np.arange(clusters)
    points = centres[draw.indices(count, below=clusters)] + draw.uniform(count, width, high=0.1)
    return Program(step, points, centres)


@loop
def mixture_responsibilities(draw: Draw) -> Program:
    draw.type(*REAL)
    count, parts, width = draw.sizes((2e5, 1e7), points=(2e3, 2e5), parts=(2, 20), width=(2, 16))

    def expect(x: Array, means: Array, scales: Array, priors: Array) -> tuple[Array, Array]:
        joint = jax.scipy.stats.norm.logpdf(x[:, None], means, scales).sum(-1) + jnp.log(priors)
        evidence = jax.nn.logsumexp(joint, 1, keepdims=True)
        return jnp.exp(joint - evidence), evidence.mean()

    return Program(
        expect,
        draw.normal(count, width),
        draw.normal(parts, width),
        draw.uniform(parts, width, low=1, high=2),
        draw.uniform(parts, low=0.1),
    )


@loop
def p_values(draw: Draw) -> Program:
    draw.type(*REAL)
    count = draw.size(count=(1e5, 4e6))
    return Program(lambda z: jax.scipy.special.erfc(jnp.abs(z) * 0.5**0.5), draw.normal(count))


@loop
def gamma_likelihood(draw: Draw) -> Program:
    draw.type(*REAL)
    count = draw.size(count=(2e4, 1e6))

    def likelihood(x: Array, shape: Array) -> tuple[Array, Array]:
        score = jnp.log(x) - jax.scipy.special.digamma(shape)
        return jax.scipy.stats.gamma.logpdf(x, shape), score

    return Program(likelihood, *(draw.uniform(count, low=0.5, high=8) for _ in range(2)))


@loop
def cox_risk_sets(draw: Draw) -> Program:
    draw.type(*REAL)
    subjects = draw.size(subjects=(3e3, 3e4))
    return Program(
        lambda risk, died: jnp.where(died, risk - lax.cumlogsumexp(risk), 0),
        draw.normal(subjects),
        draw.mask(subjects),
    )


@loop
def bootstrap_means(draw: Draw) -> Program:
    count, repeats = draw.sizes((3e4, 1.5e6), count=(30, 1e4), repeats=(20, 2000))
    return Program(
        lambda key, x: jax.random.choice(key, x, (repeats, count)).mean(1),
        draw.key(),
        draw.normal(count, mean=1),
    )


@matmul
def covariance(draw: Draw) -> Program:
    draw.type(*REAL)
    rows, columns = draw.sizes((2e5, 5e6), rows=(3e3, 3e5), columns=(8, 150))
    return Program(lambda x: jnp.cov(x, rowvar=False), draw.normal(rows, columns))


@matmul
def gaussian_process(draw: Draw) -> Program:
    draw.type(*REAL)
    known, asked = draw.sizes(known=(120, 1000), asked=(10, 300))

    def kernel(a: Array, b: Array) -> Array:
        return jnp.exp(-((a[:, None] - b) ** 2))

    def predict(x: Array, y: Array, new: Array) -> tuple[Array, Array]:
        factor = jnp.linalg.cholesky(kernel(x, x) + jnp.eye(known, dtype=x.dtype))
        cross = jax.scipy.linalg.solve_triangular(factor, kernel(x, new), lower=True)
        whitened = jax.scipy.linalg.solve_triangular(factor, y, lower=True)
        return whitened @ cross, 1 - (cross**2).sum(0)

    x, new = (draw.uniform(count, high=8) for count in (known, asked))
    return Program(predict, x, draw.normal(known, mean=2), new)
