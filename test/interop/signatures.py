"""Exports a function with every kind of signature into a folder, with inputs and XLA's results."""

import sys

import jax
import jax.numpy as jnp
import numpy as np


def batched(parameters, x, flags, *, shift):
    y = x * parameters["w"]
    looped = jax.lax.fori_loop(0, 3, lambda _, z: z / 2 + jnp.ones_like(z), y)
    window = jax.lax.dynamic_slice_in_dim(y, shift, x.shape[0] // 2)
    scanned = jax.lax.scan(lambda total, row: (total + row,) * 2, y[0], y)[1]
    rows = (
        looped,
        window,
        scanned,
        y.reshape(-1)[1:],
        jnp.cumsum(y, 0),
        jax.lax.top_k(y.T, 2)[0],
        jnp.pad(y, 1),
    )
    return {"rows": rows, "summary": [jax.nn.softmax(y).mean(0), None, ~flags[0]]}


parameters = {"unused": np.int32(0), "w": np.float32([1, 2, 3])}
template = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2*b, 3"), np.float32)
export = jax.export.export(jax.jit(batched), platforms=["tpu", "cpu"])
with open(f"{sys.argv[1]}/batched.export", "wb") as file:
    file.write(export(parameters, template, [True], shift=2).serialize())

with open(f"{sys.argv[1]}/second.export", "wb") as file:
    file.write(jax.export.export(jax.jit(lambda _, y: -y))(1.0, 2.0).serialize())

for count in 2, 6:
    x = np.random.default_rng(count).standard_normal((count, 3), np.float32)
    result = batched(parameters, x, [np.True_], shift=2)
    np.savez(f"{sys.argv[1]}/batched{count}.npz", x, *result["rows"], result["summary"][0])
