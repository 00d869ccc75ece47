"""Varied JAX programs on odd shapes, to find cliffs that the kernels and the models miss."""

import jax
import jax.numpy as jnp
from jax import lax

PROGRAMS = {}


def program(name, *shapes):
    """Its inputs are normal f32 numbers."""

    def add(function):
        def inputs(random):
            return [random.standard_normal(shape).astype("float32") for shape in shapes]

        PROGRAMS[name] = function, inputs
        return function

    return add


def convolve(x, kernel, stride=1, layouts=("NHWC", "HWIO", "NHWC")):
    groups = x.shape[layouts[0].index("C")] // kernel.shape[layouts[1].index("I")]
    return lax.conv_general_dilated(x, kernel, (stride,) * 2, "SAME", None, None, layouts, groups)


def normalised(x, axes=-1):
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)


@program("LSTM, 100 steps of 16×200", (100, 16, 200), (400, 800))
def lstm(inputs, weights):
    def step(state, x):
        hidden, cell = state
        i, f, g, o = jnp.split(jnp.concatenate([x, hidden], 1) @ weights * 0.05, 4, 1)
        cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    return lax.scan(step, (inputs[0], inputs[0]), inputs)[1]


@program("heat stencil, 50 steps of 500×500", (500, 500))
def heat(grid):
    def step(_, u):
        mean = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        return u.at[1:-1, 1:-1].set(mean)

    return lax.fori_loop(0, 50, step, grid)


@program("game of life, 20 steps of 300×300", (300, 300))
def life(noise):
    def step(_, alive):
        shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
        count = sum(jnp.roll(alive, shift, (0, 1)) for shift in shifts)
        return ((count == 3) | (alive == 1) & (count == 2)).astype("int32")

    return lax.fori_loop(0, 20, step, (noise > 0.5).astype("int32"))


@program("n-body, 1,000×3", (1000, 3), (1000,))
def n_body(positions, masses):
    offsets = positions[None] - positions[:, None]
    pull = masses**2 * lax.rsqrt((offsets**2).sum(-1) + 0.01) ** 3
    return (offsets * pull[..., None]).sum(1)


@program("histogram of 1M in 256 bins", (1 << 20,))
def histogram(x):
    return jnp.zeros(256, "int32").at[jnp.clip(x * 32 + 128, 0, 255).astype("int32")].add(1)


@program(
    "mobile block on 56×56×24", (1, 56, 56, 24), (1, 1, 24, 144), (3, 3, 1, 144), (1, 1, 144, 24)
)
def mobile(x, expand, depthwise, project):
    return x + convolve(
        jax.nn.relu6(convolve(jax.nn.relu6(convolve(x, expand)), depthwise)), project
    )


@program("convolution, channels first, 4×32×33×33", (4, 32, 33, 33), (48, 32, 3, 3))
def channels_first(x, kernel):
    return jax.nn.relu(convolve(x, kernel, layouts=("NCHW", "OIHW", "NCHW")))


@program(
    "decoder layer, 4 tokens after 300",
    (4, 512),
    (2, 8, 300, 64),
    (512, 1024),
    (512, 2048),
    (2048, 512),
)
def decoder(x, cache, projections, up, down):
    query = (normalised(x) @ projections[:, :512] * 0.01).reshape(4, 8, 64)
    weights = jax.nn.softmax(jnp.einsum("thd,hsd->hts", query, cache[0]))
    x += jnp.einsum("hts,hsd->thd", weights, cache[1]).reshape(4, 512) @ projections[:, 512:] * 0.05
    return x + jax.nn.silu(normalised(x) @ up * 0.05) @ down * 0.02


@program("batch norm of 32×28×28×20", (32, 28, 28, 20), (20,))
def batch_norm(x, scale):
    return jax.nn.relu(normalised(x, (0, 1, 2)) * scale)


@program("colour matrix and gamma, 512×512×3", (512, 512, 3), (3, 3))
def colours(image, matrix):
    mixed = jnp.abs(image @ matrix)
    return jnp.sqrt(mixed / (mixed.sum(-1, keepdims=True) + 1))


@program("log softmax of 100,000×5", (100_000, 5))
def small_rows(x):
    return jax.nn.log_softmax(x)


@program("10,000 matmuls of 4×4", (10_000, 4, 4), (10_000, 4, 4))
def small_matmuls(a, b):
    return a @ b


@program("logistic gradient, 20,000×37", (20_000, 37), (37,), (20_000,))
def logistic(x, weights, labels):
    return jax.grad(lambda w: jax.nn.softplus(-labels * (x @ w)).mean())(weights)


@program("Mandelbrot, 50 steps of 200×300", (200, 300), (200, 300))
def mandelbrot(real, imaginary):
    def step(_, state):
        x, y, count = state
        inside = x * x + y * y < 4
        moved = (
            jnp.where(inside, x * x - y * y + real, x),
            jnp.where(inside, 2 * x * y + imaginary, y),
        )
        return *moved, count + inside

    return lax.fori_loop(0, 50, step, (real, imaginary, jnp.zeros(real.shape, "int32")))[2]


@program("Lorenz system, 10,000 steps", (3,))
def lorenz(start):
    def step(v, _):
        v += 0.001 * jnp.stack(
            [10 * (v[1] - v[0]), v[0] * (9 - v[2]) - v[1], v[0] * v[1] - 2 * v[2]]
        )
        return v, v

    return lax.scan(step, start, length=10_000)[1]


@program("filter of 65 taps over 16×20,000", (16, 20_000), (65,))
def filtered(signals, taps):
    return jax.vmap(lambda signal: jnp.convolve(signal, taps, "same"))(signals)
