"""The workloads in JAX. workloads.exs has the same ones in defn."""

import jax
import jax.numpy as jnp


def gelu(x):
    return jax.nn.gelu(x, approximate=True)


def adam(weights, gradient, mean, variance):
    mean = 0.9 * mean + 0.1 * gradient
    variance = 0.999 * jnp.abs(variance) + 0.001 * gradient * gradient
    step = (mean / 0.65) / (jnp.sqrt(variance / 0.01) + 1e-8)
    return weights - 0.001 * step, mean, variance


def polynomial(x):
    total = x * 0.05
    for degree in range(12, 0, -1):
        total = (total + 1 / (degree + 1)) * x
    return total


def layer_norm(x, scale, shift):
    mean = x.mean(axis=-1, keepdims=True)
    variance = ((x - mean) ** 2).mean(axis=-1, keepdims=True)
    return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * scale + shift


def attention(query, key, value):
    scores = jnp.einsum("hqd,hkd->hqk", query, key) * 0.125
    return jnp.einsum("hqk,hkd->hqd", jax.nn.softmax(scores), value)


FUNCTIONS = {
    "gelu": gelu,
    "adam": adam,
    "polynomial": polynomial,
    "exp_sin": lambda x, y: jnp.exp(x) * jnp.sin(y),
    "softmax": jax.nn.softmax,
    "layer_norm": layer_norm,
    "argmax": lambda x: jax.lax.argmax(x, 1, jnp.int32),
    "cumulative_sum": lambda x: jnp.cumsum(x, axis=1),
    "column_sum": lambda x: x.sum(axis=0),
    "product": lambda a, b: a @ b,
    "product_transposed": lambda a, b: a @ b.T,
    "attention": attention,
}
