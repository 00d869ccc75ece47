"""Graphs, as lists of edges and as adjacency matrices."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .draw import REAL, Draw
from .family import Program, loop, matmul


def edge_list(draw: Draw, nodes: int, degree: int) -> tuple[np.ndarray, np.ndarray]:
    sources, targets = draw.indices(2, nodes * degree, below=nodes)
    return sources, np.sort(targets) if draw.choice(by_target=True, shuffled=False) else targets


@loop
def message_passing(draw: Draw) -> Program:
    nodes, degree, width = draw.sizes((2e5, 8e6), nodes=(1e3, 5e4), degree=(3, 30), width=(4, 128))
    return Program(
        lambda x, sources, targets: jax.ops.segment_sum(x[sources], targets, nodes),
        draw.normal(nodes, width),
        *edge_list(draw, nodes, degree),
    )


@loop
def edge_softmax(draw: Draw) -> Program:
    nodes, degree, heads = draw.sizes((4e4, 2e6), nodes=(1e3, 5e4), degree=(3, 30), heads=(1, 8))

    def attend(sent: Array, received: Array, sources: Array, targets: Array) -> Array:
        scores = jax.nn.leaky_relu(sent[sources] + received[targets], 0.2)
        weights = jnp.exp(scores - jax.ops.segment_max(scores, targets, nodes)[targets])
        return weights / jax.ops.segment_sum(weights, targets, nodes)[targets]

    return Program(attend, *draw.normal(2, nodes, heads), *edge_list(draw, nodes, degree))


@loop
def page_rank(draw: Draw) -> Program:
    draw.type(*REAL)
    nodes, degree, steps = draw.sizes((2e5, 1e7), nodes=(500, 1e5), degree=(3, 30), steps=(5, 40))

    def rank(start: Array, sources: Array, targets: Array) -> Array:
        links = jnp.bincount(sources, length=nodes).clip(1)

        def step(_: Array, ranks: Array) -> Array:
            return 0.15 * start + 0.85 * jax.ops.segment_sum(
                (ranks / links)[sources], targets, nodes
            )

        return lax.fori_loop(0, steps, step, start)

    return Program(rank, draw.uniform(nodes), *edge_list(draw, nodes, degree))


@loop
def bellman_ford(draw: Draw) -> Program:
    draw.type("s32", "f32")
    nodes, degree = draw.sizes((5e3, 2.5e5), nodes=(1e3, 1e5), degree=(4, 20))

    def shortest(lengths: Array, sources: Array, targets: Array) -> Array:
        def relax(state: tuple[Array, Array]) -> tuple[Array, Array]:
            known, _ = state
            better = known.at[targets].min(known[sources] + lengths)
            return better, (better < known).any()

        start = jnp.full(nodes, 10_000, lengths.dtype).at[sources[0]].set(0)
        return lax.while_loop(lambda state: state[1], relax, (start, True))[0]

    return Program(
        shortest, draw.uniform(nodes * degree, low=1, high=100), *edge_list(draw, nodes, degree)
    )


@loop
def floyd_warshall(draw: Draw) -> Program:
    draw.type("s16", "s32", "f32")
    nodes = draw.size(nodes=(90, 450))

    def shortest(lengths: Array) -> Array:
        return lax.fori_loop(0, nodes, lambda k, d: jnp.minimum(d, d[:, k, None] + d[k]), lengths)

    return Program(shortest, draw.uniform(nodes, nodes, low=1, high=1000))


@loop
def edges_to_csr(draw: Draw) -> Program:
    nodes, degree = draw.sizes((2e3, 1e5), nodes=(200, 3e4), degree=(3, 30))

    def compress(rows: Array, columns: Array, weights: Array) -> tuple[Array, ...]:
        rows, columns, weights = lax.sort((rows, columns, weights), num_keys=2)
        return jnp.searchsorted(rows, jnp.arange(nodes + 1)), columns, weights

    edges = nodes * degree
    return Program(compress, *draw.indices(2, edges, below=nodes), draw.normal(edges))


@matmul
def triangle_counts(draw: Draw) -> Program:
    draw.type("s32")
    nodes = draw.size(nodes=(120, 700))
    upper = np.triu(draw.mask(nodes, nodes, share=0.2), 1)
    return Program(lambda a: (a @ a * a).sum(1) // 2, draw.array(upper | upper.T))


@matmul
def laplacian_spectrum(draw: Draw) -> Program:
    draw.type(*REAL)
    nodes = draw.size(nodes=(50, 450))
    weights = draw.uniform(nodes, nodes) * draw.mask(nodes, nodes, share=0.2)

    def spectrum(a: Array) -> tuple[Array, Array]:
        scale = lax.rsqrt(a.sum(1) + 1)
        return jnp.linalg.eigh(jnp.eye(nodes, dtype=a.dtype) - scale[:, None] * a * scale)

    # One is added so that the many entries near zero are judged on the matrix's scale.
    return Program(
        spectrum,
        weights + weights.T,
        invariant=lambda values, vectors: [values, vectors * values @ vectors.T + 1],
    )
