"""Gradients and updates, as training computes them."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .draw import Draw
from .family import Program, loop, matmul
from .images import CHANNELS_LAST
from .layers import standardise


def backward(function: Callable[..., Array]) -> Callable[..., tuple[Array, ...]]:
    """Takes the slope of the loss in the function's result, and then its arguments."""
    return lambda slope, *arguments: jax.vjp(function, *arguments)[1](slope)


def lstm(inputs: Array, weights: Array) -> Array:
    def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        hidden, cell = state
        i, f, g, o = jnp.split(jnp.concatenate([x, hidden], 1) @ weights, 4, 1)
        cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    return lax.scan(step, (jnp.zeros_like(inputs[0]),) * 2, inputs)[1]


@loop
def layer_norm_gradient(draw: Draw) -> Program:
    tokens, width = draw.sizes((1e5, 4e6), tokens=(50, 2e4), width=(30, 2000))
    return Program(
        backward(lambda x, scale, shift: standardise(x, -1) * scale + shift),
        *draw.normal(2, tokens, width),
        *draw.normal(2, width),
    )


@loop
def batch_norm_gradient(draw: Draw) -> Program:
    batch, pixels, depth = draw.sizes((1e5, 4e6), batch=(4, 64), pixels=(49, 4000), depth=(8, 256))
    shape, each, axes = draw.choice(
        channels_last=((batch, pixels, depth), (depth,), (0, 1)),
        channels_first=((batch, depth, pixels), (depth, 1), (0, 2)),
    )
    return Program(
        backward(lambda x, scale, shift: standardise(x, axes) * scale + shift),
        *draw.normal(2, *shape),
        *draw.normal(2, *each),
    )


@loop
def cross_entropy_gradient(draw: Draw) -> Program:
    rows, classes = draw.sizes((1e5, 5e6), rows=(30, 1e5), classes=(5, 3e4))

    def loss(logits: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    return Program(
        jax.value_and_grad(loss), draw.normal(rows, classes), draw.indices(rows, below=classes)
    )


@loop
def max_pool_gradient(draw: Draw) -> Program:
    batch, height, width, depth = draw.sizes(
        (4e4, 1.5e6), batch=(1, 32), height=(14, 112), width=(14, 112), depth=(8, 128)
    )
    side = draw.size(window=(2, 3))

    def pool(x: Array) -> Array:
        return lax.reduce_window(x, -np.inf, lax.max, (1, side, side, 1), (1, 2, 2, 1), "SAME")

    slope = draw.normal(batch, (height + 1) // 2, (width + 1) // 2, depth)
    return Program(backward(pool), slope, draw.normal(batch, height, width, depth))


@loop
def skip_gram_gradient(draw: Draw) -> Program:
    pairs, others, width = draw.sizes((1e5, 5e6), pairs=(200, 1e4), others=(3, 15), width=(30, 300))
    words = draw.size(words=(1e3, 1e4))

    def loss(table: Array, centres: Array, contexts: Array) -> Array:
        scores = (table[centres][:, None] * table[contexts]).sum(-1)
        return jax.nn.softplus(scores.at[:, 0].multiply(-1, unique_indices=True)).sum()

    return Program(
        jax.grad(loss),
        draw.normal(words, width, scale=0.2),
        draw.indices(pairs, below=words),
        draw.indices(pairs, others, below=words),
    )


@loop
def gelu_dropout_gradient(draw: Draw) -> Program:
    tokens, width = draw.sizes((4e4, 2e6), tokens=(30, 4000), width=(100, 4000))
    approximate = draw.choice(tanh=True, erf=False)

    def gradient(key: Array, slope: Array, x: Array, bias: Array) -> tuple[Array, ...]:
        kept = jax.random.bernoulli(key, 0.9, x.shape)
        layer = backward(lambda x, b: jnp.where(kept, jax.nn.gelu(x + b, approximate) / 0.9, 0))
        return layer(slope, x, bias)

    return Program(gradient, draw.key(), *draw.normal(2, tokens, width), draw.normal(width))


@loop
def unrolled_recurrence_gradient(draw: Draw) -> Program:
    steps, width = draw.sizes((4e4, 1.5e6), steps=(6, 30), width=(2e3, 1e5))

    def loss(inputs: Array, decay: Array) -> Array:
        state = jnp.zeros(width)
        for step in range(steps):
            state = jnp.tanh(decay * state + inputs[step])
        return (state**2).sum()

    inputs = draw.normal(steps, width, scale=0.3)
    return Program(jax.grad(loss, (0, 1)), inputs, draw.uniform(width, low=0.8))


@loop
def clipped_adamw(draw: Draw) -> Program:
    tensors, width = draw.sizes((400, 3000), tensors=(2, 8), width=(100, 700))

    def update(*arrays: Array) -> list[Array]:
        layers = [arrays[first : first + 4] for first in range(0, len(arrays), 4)]
        clip = jnp.minimum(1, lax.rsqrt(sum((layer[1] ** 2).sum() for layer in layers)))
        results = []
        for weights, gradient, mean, variance in layers:
            mean = 0.9 * mean + 0.1 * clip * gradient
            variance = 0.999 * variance + 0.001 * (clip * gradient) ** 2
            step = mean / (jnp.sqrt(variance) + 1e-8) + 0.01 * weights
            results += [weights - 0.01 * step, mean, variance]
        return results

    # Scales are those of a clipped gradient, so that every term shows in the results.
    arrays, small = [], 1 / width
    for _ in range(tensors):
        arrays += [draw.weights(width, width), draw.normal(width, width)]
        arrays += [
            draw.normal(width, width, scale=small),
            draw.uniform(width, width, high=small**2),
        ]
    return Program(update, *arrays)


@matmul
def perceptron_gradient(draw: Draw) -> Program:
    batch, width, hidden = draw.sizes(
        (2e6, 2e8), batch=(16, 2000), width=(20, 800), hidden=(32, 500)
    )

    def loss(first: Array, second: Array, last: Array, x: Array, y: Array) -> Array:
        return ((jnp.tanh(jnp.tanh(x @ first) @ second) @ last - y) ** 2).mean()

    return Program(
        jax.grad(loss, (0, 1, 2)),
        draw.weights(width, hidden),
        draw.weights(hidden, hidden),
        draw.weights(hidden, 10),
        draw.normal(batch, width),
        draw.normal(batch, 10),
    )


@matmul
def convolution_gradient(draw: Draw) -> Program:
    batch, height, width, depth, filters = draw.sizes(
        (2e5, 1e7), batch=(2, 32), height=(8, 64), width=(8, 64), depth=(3, 96), filters=(8, 96)
    )
    stride = draw.size(stride=(1, 2))

    def convolve(x: Array, kernel: Array) -> Array:
        return lax.conv_general_dilated(
            x, kernel, (stride, stride), "SAME", dimension_numbers=CHANNELS_LAST
        )

    return Program(
        backward(convolve),
        draw.normal(batch, math.ceil(height / stride), math.ceil(width / stride), filters),
        draw.normal(batch, height, width, depth),
        draw.weights(3, 3, depth, filters),
    )


@matmul
def attention_gradient(draw: Draw) -> Program:
    tokens, heads, width = draw.sizes((1e4, 2e5), tokens=(40, 400), heads=(2, 16), width=(16, 96))
    return Program(backward(jax.nn.dot_product_attention), *draw.normal(4, 1, tokens, heads, width))


@matmul
def lstm_gradient(draw: Draw) -> Program:
    steps, batch, width = draw.sizes((5e3, 1e5), steps=(10, 100), batch=(2, 48), width=(24, 200))
    return Program(
        backward(lstm), *draw.normal(2, steps, batch, width), draw.weights(2 * width, 4 * width)
    )
