"""Grids, particles and differential equations, stepped through time."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .draw import COMPLEX, REAL, Draw
from .family import Program, loop, matmul


@loop
def periodic_diffusion(draw: Draw) -> Program:
    draw.type(*REAL)
    height, width, steps = draw.sizes((4e5, 2e7), height=(50, 800), width=(50, 800), steps=(5, 60))

    def step(_: Array, u: Array) -> Array:
        around = sum(jnp.roll(u, shift, axis) for shift in (-1, 1) for axis in (0, 1))
        return u + 0.2 * (around - 4 * u)

    return Program(lambda u: lax.fori_loop(0, steps, step, u), draw.normal(height, width))


@loop
def acoustic_waves(draw: Draw) -> Program:
    *shape, steps = draw.sizes((4e5, 2e7), x=(16, 130), y=(16, 130), z=(16, 130), steps=(3, 30))
    inner = (slice(1, -1),) * 3

    def propagate(start: Array, speed: Array) -> Array:
        def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            old, u = state
            around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1]
            around += u[1:-1, :-2, 1:-1] + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
            return u, (2 * u - old).at[inner].add(speed[inner] * (around - 6 * u[inner]))

        return lax.fori_loop(0, steps, step, (start, start))[1]

    return Program(propagate, draw.normal(*shape), draw.uniform(*shape, low=0.1, high=0.3))


@loop
def ising_sweeps(draw: Draw) -> Program:
    draw.type("s8")
    height, width, steps = draw.sizes((4e4, 2e6), height=(30, 500), width=(30, 500), steps=(2, 20))

    def anneal(key: Array, spins: Array, chances: Array) -> Array:
        colour = jnp.indices(spins.shape).sum(0) % 2

        def step(index: Array, s: Array) -> Array:
            field = sum(jnp.roll(s, shift, axis) for shift in (-1, 1) for axis in (0, 1))
            luck = jax.random.uniform(jax.random.fold_in(key, index), s.shape)
            return jnp.where((colour == index % 2) & (luck < chances[s * field + 4]), -s, s)

        return lax.fori_loop(0, steps, step, spins)

    chances = draw.array(np.exp(-0.8 * np.arange(-4, 5)), "f32")
    return Program(anneal, draw.key(), 2 * draw.integers(height, width, high=2) - 1, chances)


@loop
def lattice_boltzmann(draw: Draw) -> Program:
    draw.type(*REAL)
    height, width, steps = draw.sizes((5e3, 3e5), height=(30, 300), width=(30, 300), steps=(2, 20))
    moves = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    velocities, shares = (
        draw.array(moves),
        draw.array([4 / 9 / 4 ** (i * i + j * j) for i, j in moves]),
    )

    def step(_: Array, f: Array) -> Array:
        density = f.sum(-1, keepdims=True)
        flow = f @ velocities / density
        along, energy = flow @ velocities.T, (flow**2).sum(-1, keepdims=True)
        f += 1.2 * (shares * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * energy) - f)
        return jnp.stack([jnp.roll(f[..., k], move, (0, 1)) for k, move in enumerate(moves)], -1)

    start = shares * draw.uniform(height, width, 9, low=0.8, high=1.2)
    return Program(lambda f: lax.fori_loop(0, steps, step, f), start)


@loop
def lennard_jones_forces(draw: Draw) -> Program:
    draw.type(*REAL)
    atoms = draw.size(atoms=(120, 1000))
    side = int(np.ceil(atoms ** (1 / 3)))

    def forces(x: Array) -> Array:
        gaps = x[:, None] - x
        gaps -= side * jnp.round(gaps / side)
        squares = (gaps**2).sum(-1) + jnp.eye(atoms, dtype=x.dtype)
        strength = 24 * (2 * squares**-7 - squares**-4)
        # The force fades out before the box's edge, where the nearest image is a near tie.
        return (gaps * (strength * jax.nn.relu(1 - squares / 6.25))[..., None]).sum(1)

    lattice = np.indices((side,) * 3).reshape(3, -1).T[:atoms]
    return Program(forces, draw.array(lattice + draw.uniform(atoms, 3, high=0.2)))


@loop
def damped_pendulums(draw: Draw) -> Program:
    draw.type(*REAL)
    count, steps = draw.sizes((5e3, 3e5), pendulums=(1, 100), steps=(500, 3e4))

    def swing(start: Array, drive: Array) -> Array:
        def step(y: Array, push: Array) -> tuple[Array, Array]:
            def slope(y: Array) -> Array:
                return jnp.stack([y[1], push - jnp.sin(y[0]) - y[1]])

            a = slope(y)
            b = slope(y + 0.05 * a)
            c = slope(y + 0.05 * b)
            y += (a + 2 * b + 2 * c + slope(y + 0.1 * c)) / 60
            return y, y[0]

        return lax.scan(step, start, drive)[1]

    return Program(swing, draw.uniform(2, count), draw.normal(steps))


@loop
def particle_in_cell(draw: Draw) -> Program:
    draw.type(*REAL)
    particles, cells = draw.sizes(particles=(4e4, 2e6), cells=(500, 2e4))

    def push(x: Array, velocity: Array) -> tuple[Array, Array]:
        left = jnp.floor(x).astype(jnp.int32)
        right, part = (left + 1) % cells, x - left
        charge = jnp.zeros(cells, x.dtype).at[left].add(1 - part).at[right].add(part)
        field = (jnp.roll(charge, 1) - jnp.roll(charge, -1)) * (cells / particles)
        return charge, velocity + 0.1 * (field[left] * (1 - part) + field[right] * part)

    return Program(push, draw.uniform(particles, high=cells - 0.01), draw.normal(particles))


@loop
def julia_set(draw: Draw) -> Program:
    draw.type(*COMPLEX)
    height, width, steps = draw.sizes((1e5, 4e6), height=(60, 600), width=(60, 600), steps=(8, 30))

    def escape_times(start: Array) -> Array:
        def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            z, count = state
            inside = jnp.abs(z) < 2
            return jnp.where(inside, z * z + (-0.4 + 0.3j), z), count + inside

        return lax.fori_loop(0, steps, step, (start, jnp.zeros(start.shape, jnp.int32)))[1]

    return Program(escape_times, draw.normal(height, width, scale=0.7), ties=True)


@loop
def kalman_filter(draw: Draw) -> Program:
    draw.type("f32", "f64")
    steps, states = draw.sizes(steps=(1e3, 4e4), states=(2, 6))

    def track(readings: Array, motion: Array, sensor: Array) -> Array:
        noise = jnp.eye(states, dtype=motion.dtype)

        def step(belief: tuple[Array, Array], z: Array) -> tuple[tuple[Array, Array], Array]:
            x, p = motion @ belief[0], motion @ belief[1] @ motion.T + noise
            gain = p @ sensor / (sensor @ p @ sensor + 1)
            x += gain * (z - sensor @ x)
            return (x, p - jnp.outer(gain, sensor @ p)), x

        return lax.scan(step, (jnp.zeros_like(sensor), noise), readings)[1]

    stable = 0.9 * np.linalg.qr(draw.normal(states, states)).Q
    return Program(track, draw.normal(steps), draw.array(stable), draw.normal(states))


@matmul
def spectral_poisson(draw: Draw) -> Program:
    draw.type(*REAL)
    shape = draw.sizes((2e4, 8e5), x=(16, 128), y=(16, 128), z=(16, 128))

    def potential(density: Array) -> Array:
        x, y = (jnp.fft.fftfreq(n, dtype=density.dtype) for n in shape[:2])
        z = jnp.fft.rfftfreq(shape[2], dtype=density.dtype)
        screened = x[:, None, None] ** 2 + y[:, None] ** 2 + z**2 + 0.01
        return jnp.fft.irfftn(jnp.fft.rfftn(density) / screened, shape)

    return Program(potential, draw.normal(*shape))
