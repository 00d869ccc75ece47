"""Trains a network in JAX to tell three spirals apart, and exports it for any batch size."""

import sys

import jax
import jax.numpy as jnp

keys = jax.random.split(jax.random.key(0), 6)
arm = jax.random.randint(keys[0], (900,), 0, 3)
radius = jax.random.uniform(keys[1], (900,), minval=0.1)
angle = arm * 2 * jnp.pi / 3 + 4 * radius + 0.15 * jax.random.normal(keys[2], (900,))
points = jnp.stack([radius * jnp.cos(angle), radius * jnp.sin(angle)], 1)

sizes = [2, 32, 32, 3]
layers = [
    (jax.random.normal(key, (m, n)) * (2 / m) ** 0.5, jnp.zeros(n))
    for key, m, n in zip(keys[3:], sizes, sizes[1:])
]


def logits(layers, x):
    for weights, bias in layers[:-1]:
        x = jax.nn.gelu(x @ weights + bias)
    return x @ layers[-1][0] + layers[-1][1]


def step(_, layers):
    def loss(layers):
        return -jax.nn.log_softmax(logits(layers, points))[jnp.arange(900), arm].mean()

    return jax.tree.map(lambda value, slope: value - 0.3 * slope, layers, jax.grad(loss)(layers))


trained = jax.lax.fori_loop(0, 2000, step, layers)


def classify(x):
    probabilities = jax.nn.softmax(logits(trained, x))
    return {"arm": probabilities.argmax(-1), "confidence": probabilities.max(-1)}


batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 2"), jnp.float32)
with open(sys.argv[1], "wb") as file:
    file.write(jax.export.export(jax.jit(classify))(batch).serialize())
