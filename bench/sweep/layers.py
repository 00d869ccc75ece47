"""Layers of recurrent networks and transformers, at inference."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from .draw import HALF, NEURAL, Draw
from .family import Program, loop, matmul


def standardise(x: Array, axes: int | tuple[int, ...]) -> Array:
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)


@loop
def rms_norm(draw: Draw) -> Program:
    draw.type(*NEURAL)
    tokens, width = draw.sizes((2e5, 8e6), tokens=(50, 2e4), width=(60, 5000))

    def normalise(x: Array, scale: Array) -> Array:
        wide = x.astype(jnp.float32)
        return (wide * lax.rsqrt((wide**2).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype) * scale

    return Program(normalise, draw.normal(tokens, width), draw.normal(width))


@loop
def group_norm(draw: Draw) -> Program:
    batch, pixels, groups, depth = draw.sizes(
        (2e5, 6e6), batch=(1, 8), pixels=(200, 1e4), groups=(4, 32), depth=(2, 40)
    )

    def normalise(x: Array, scale: Array, shift: Array) -> Array:
        grouped = standardise(x.reshape(batch, pixels, groups, depth), (1, 3))
        return jax.nn.silu(grouped.reshape(x.shape) * scale + shift)

    channels = groups * depth
    return Program(normalise, draw.normal(batch, pixels, channels), *draw.normal(2, channels))


@loop
def rotary_embedding(draw: Draw) -> Program:
    draw.type(*NEURAL)
    heads, tokens, pairs = draw.sizes((1e5, 3e6), heads=(4, 40), tokens=(50, 3000), pairs=(16, 64))

    def by_halves(x: Array) -> Array:
        first, second = jnp.split(x, 2, -1)
        return jnp.concatenate([-second, first], -1)

    def by_neighbours(x: Array) -> Array:
        return jnp.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)

    turn = draw.choice(halves=by_halves, interleaved=by_neighbours)
    return Program(
        lambda x, cos, sin: x * cos + turn(x) * sin,
        draw.normal(heads, tokens, 2 * pairs),
        *draw.uniform(2, tokens, 2 * pairs, low=-1),
    )


@loop
def masked_softmax(draw: Draw) -> Program:
    heads, queries, keys = draw.sizes((1e5, 6e6), heads=(2, 32), queries=(20, 800), keys=(20, 1500))

    def weights(scores: Array, slopes: Array) -> Array:
        ahead = jnp.arange(keys) - jnp.arange(queries)[:, None] - max(keys - queries, 0)
        return jax.nn.softmax(jnp.where(ahead <= 0, scores + slopes[:, None, None] * ahead, -1e9))

    return Program(weights, draw.normal(heads, queries, keys), draw.uniform(heads, high=0.02))


@loop
def half_precision_residual(draw: Draw) -> Program:
    draw.type(*HALF)
    tokens, width = draw.sizes((2e5, 8e6), tokens=(100, 2e4), width=(100, 4000))
    return Program(
        lambda x, gate, skip: jax.nn.relu(x * gate + skip), *draw.normal(3, tokens, width)
    )


@loop
def swiglu(draw: Draw) -> Program:
    draw.type(*NEURAL)
    tokens, width = draw.sizes((1e5, 4e6), tokens=(20, 4000), width=(200, 1e4))
    return Program(
        lambda x: jax.nn.silu(x[:, :width]) * x[:, width:], draw.normal(tokens, 2 * width)
    )


@loop
def dequantise_4_bits(draw: Draw) -> Program:
    draw.type(*NEURAL)
    rows, blocks = draw.sizes((6e3, 2.5e5), rows=(200, 5000), blocks=(8, 128))

    def unpack(packed: Array, scales: Array) -> Array:
        levels = jnp.concatenate([packed & 15, packed >> 4], -1).astype(jnp.int8) - 8
        return (levels * scales[..., None]).reshape(rows, -1)

    packed = draw.integers(rows, blocks, 16, high=256, type="u8")
    return Program(unpack, packed, draw.uniform(rows, blocks, low=0.1))


@loop
def state_space_scan(draw: Draw) -> Program:
    draw.type("f32", "f32", "c64")
    tokens, width = draw.sizes((4e4, 2e6), tokens=(100, 1e4), width=(8, 1000))

    def compose(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        return a[0] * b[0], b[0] * a[1] + b[1]

    return Program(
        lambda decay, x: lax.associative_scan(compose, (decay, x))[1],
        draw.uniform(tokens, width, low=0.5),
        draw.normal(tokens, width),
    )


@loop
def expert_routing(draw: Draw) -> Program:
    tokens, experts = draw.sizes((2e4, 1e6), tokens=(500, 5e4), experts=(6, 128))
    chosen = draw.size(chosen=(2, 4))

    def route(logits: Array) -> tuple[Array, ...]:
        best, which = lax.top_k(logits, chosen)
        assigned = jax.nn.one_hot(which, experts, dtype=jnp.int32).sum(1)
        return jax.nn.softmax(best), which, jnp.take_along_axis(assigned.cumsum(0), which, 1)

    return Program(route, draw.normal(tokens, experts))


@matmul
def causal_attention(draw: Draw) -> Program:
    tokens, heads, width = draw.sizes((2e4, 4e5), tokens=(50, 600), heads=(2, 16), width=(24, 128))
    return Program(
        lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True),
        *draw.normal(3, 1, tokens, heads, width),
    )


@matmul
def grouped_query_decoding(draw: Draw) -> Program:
    cached, groups, width = draw.sizes(
        (1e5, 4e6), cached=(200, 8000), groups=(2, 8), width=(48, 128)
    )
    shared = draw.size(shared=(1, 8))
    cache = draw.choice(tokens_first="tgd", heads_first="gtd")
    shape = (cached, groups, width) if cache == "tgd" else (groups, cached, width)

    def attend(query: Array, keys: Array, values: Array) -> Array:
        weights = jax.nn.softmax(jnp.einsum(f"gsd,{cache}->gst", query, keys) * width**-0.5)
        return jnp.einsum(f"gst,{cache}->gsd", weights, values)

    return Program(attend, draw.normal(groups, shared, width), *draw.normal(2, *shape))


@matmul
def feed_forward(draw: Draw) -> Program:
    draw.type(*NEURAL)
    tokens, width, hidden = draw.sizes(
        (5e6, 4e8), tokens=(1, 600), width=(100, 1000), hidden=(300, 4000)
    )
    return Program(
        lambda x, up, down: x + jax.nn.gelu(x @ up) @ down,
        draw.normal(tokens, width),
        draw.weights(width, hidden),
        draw.weights(hidden, width),
    )


@matmul
def quantised_dense(draw: Draw) -> Program:
    draw.type("s8")
    tokens, width, outputs = draw.sizes(
        (2e6, 2e8), tokens=(1, 400), width=(128, 2000), outputs=(128, 2000)
    )
    return Program(
        lambda x, w: jnp.matmul(x, w, preferred_element_type=jnp.int32),
        draw.integers(tokens, width, low=-128, high=128),
        draw.integers(width, outputs, low=-128, high=128),
    )


@matmul
def gru_sequence(draw: Draw) -> Program:
    steps, batch, width = draw.sizes((1e4, 3e5), steps=(20, 300), batch=(1, 48), width=(32, 256))

    def run(inputs: Array, entering: Array, recurring: Array) -> Array:
        def step(hidden: Array, x: Array) -> tuple[Array, Array]:
            (xr, xz, xn), (hr, hz, hn) = jnp.split(x, 3, 1), jnp.split(hidden @ recurring, 3, 1)
            keep = jax.nn.sigmoid(xz + hz)
            hidden = keep * hidden + (1 - keep) * jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn)
            return hidden, hidden

        return lax.scan(step, jnp.zeros((batch, width)), inputs @ entering)[1]

    weights = (draw.weights(width, 3 * width) for _ in range(2))
    return Program(run, draw.normal(steps, batch, width), *weights)
