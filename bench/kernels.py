"""The kernels in JAX. kernels.exs has the same ones in defn."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def random_input(random, kind, shape, limit=None):
    match kind:
        case "f32" | "f64":
            return random.standard_normal(shape).astype(f"float{kind[1:]}")
        case "s32" | "u32":
            return random.integers(limit, size=shape).astype(
                {"s32": "int32", "u32": "uint32"}[kind]
            )
        case "covariance":
            x = random.standard_normal((shape[0], 2 * shape[0]))
            return (x @ x.T / shape[0]).astype("float32")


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


def convolution(x, kernel):
    layouts, groups = ("NHWC", "HWIO", "NHWC"), x.shape[3] // kernel.shape[2]
    return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, layouts, groups)


def convolution_gradient(argument):
    return jax.grad(lambda x, kernel, slope: (convolution(x, kernel) * slope).sum(), argument)


def max_pool(x):
    return lax.reduce_window(
        x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)]
    )


def scalar_loop(x):
    return lax.fori_loop(0, 100_000, lambda _, y: y * 0.999 + x, x)


def recurrence(inputs, weights):
    def step(index, state):
        return jnp.tanh(state @ weights * 0.1 + inputs[index])

    return lax.fori_loop(0, 1000, step, inputs[0])


def fill(row):
    def step(index, buffer):
        return buffer.at[index].set(row + index.astype("float32"))

    return lax.fori_loop(0, 3000, step, jnp.zeros((3000, row.size), "float32"))


def nearest(points, centres):
    return lax.argmin(((points[:, None] - centres[None]) ** 2).sum(-1), 1, jnp.int32)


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
    "matmul": lambda a, b: a @ b,
    "matmul_transposed": lambda a, b: a @ b.T,
    "attention": attention,
    "convolution": convolution,
    "input_gradient": convolution_gradient(0),
    "kernel_gradient": convolution_gradient(1),
    "max_pool": max_pool,
    "transpose": lambda x: x.T,
    "take": lambda table, rows: table.at[rows].get(mode="clip"),
    "indexed_add": lambda table, rows, updates: table.at[rows].add(updates),
    "sort": jnp.sort,
    "argsort": lambda x: jnp.argsort(x, dtype=jnp.int32),
    "top_10": lambda x: lax.top_k(x, 10),
    "scalar_loop": scalar_loop,
    "recurrence": recurrence,
    "fill": fill,
    "normal": lambda key: jax.random.normal(key, (4 << 20,), "float32"),
    "fft": jnp.fft.fft,
    "nearest": nearest,
    "cholesky": jnp.linalg.cholesky,
    "qr": lambda a: tuple(jnp.linalg.qr(a)),
    "eigh": lambda a: tuple(jnp.linalg.eigh(a)),
    "svd": lambda a: tuple(jnp.linalg.svd(a)),
}

# What is compared where the two sides may rightly differ: in signs, orders, or random streams.
INVARIANTS = {
    "normal": lambda x: [np.quantile(x, [0.05, 0.25, 0.5, 0.75, 0.95]).astype("float32") + 3],
    "qr": lambda q, r: [q @ r, np.abs(r)],
    "eigh": lambda values, vectors: [np.sort(values), vectors * values @ vectors.T],
    "svd": lambda u, values, vt: [values, u * values @ vt],
}
