"""Audio, radio and other sampled signals."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .draw import COMPLEX, REAL, Draw
from .family import Program, loop, matmul


@loop
def cross_spectrum(draw: Draw) -> Program:
    draw.type(*COMPLEX)
    count = draw.size(count=(4e4, 2e6))
    return Program(lambda a, b: jnp.abs(a * b.conj() + a), draw.normal(count), draw.normal(count))


@loop
def fm_demodulation(draw: Draw) -> Program:
    draw.type(*COMPLEX)
    count = draw.size(samples=(1e4, 6e5))

    def demodulate(signal: Array, carrier: Array) -> Array:
        baseband = signal * jnp.exp(-1j * carrier)
        return jnp.angle(baseband[1:] * baseband[:-1].conj())

    # Steps of phase stay clear of the branch cut.
    carrier = np.arange(count) * 0.7 % (2 * np.pi)
    signal = draw.array(np.exp(1j * (carrier + draw.random.uniform(-2, 2, count).cumsum())))
    return Program(demodulate, signal, carrier.astype(signal.real.dtype))


@loop
def biquad_filter(draw: Draw) -> Program:
    draw.type(*REAL)
    samples, channels = draw.sizes((4e4, 2e6), samples=(1e4, 3e5), channels=(1, 32))

    def run(signal: Array, b: Array, a: Array) -> Array:
        def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
            y = b[0] * x + state[0]
            return (b[1] * x - a[0] * y + state[1], b[2] * x - a[1] * y), y

        return lax.scan(step, (jnp.zeros_like(signal[0]),) * 2, signal)[1]

    feedback = draw.uniform(2, low=0.1, high=0.5)
    return Program(run, draw.normal(samples, channels), draw.uniform(3), feedback)


@loop
def mu_law_encoding(draw: Draw) -> Program:
    draw.type("s16")
    samples = draw.size(samples=(1e5, 6e6))

    def encode(stereo: Array) -> Array:
        x = stereo.mean(1) / 32768
        squeezed = jnp.sign(x) * jnp.log1p(255 * jnp.abs(x)) / np.log(256)
        return jnp.round((squeezed + 1) * 127.5).astype(jnp.uint8)

    return Program(encode, draw.integers(samples, 2, low=-32768, high=32768), ties=True)


@loop
def peak_picking(draw: Draw) -> Program:
    channels, samples, window = draw.sizes(
        (5e5, 4e7), channels=(1, 30), samples=(2e3, 2e5), window=(5, 400)
    )

    def peaks(x: Array) -> Array:
        return x == lax.reduce_window(x, -np.inf, lax.max, (1, window), (1, 1), "SAME")

    return Program(peaks, draw.normal(channels, samples))


@loop
def overlap_add(draw: Draw) -> Program:
    frames, length = draw.sizes((1e5, 4e6), frames=(100, 1e4), length=(100, 2000))
    hop = length // draw.size(overlap=(2, 4))

    def join(pieces: Array) -> Array:
        places = hop * jnp.arange(frames)[:, None] + jnp.arange(length)
        return jnp.zeros(hop * frames + length).at[places].add(pieces * jnp.hanning(length))

    return Program(join, draw.normal(frames, length))


@loop
def linear_resampling(draw: Draw) -> Program:
    draw.type(*REAL)
    known, asked = draw.sizes(known=(100, 1e5), asked=(1e4, 4e5))
    times = draw.uniform(known, low=0.5).cumsum()
    return Program(jnp.interp, draw.uniform(asked, high=times[-1]), times, draw.normal(known))


@matmul
def spectrogram(draw: Draw) -> Program:
    length = draw.choice(n256=256, n400=400, n512=512, n1024=1024, n2048=2048)
    frames = draw.size(frames=(1e5 // length, 4e6 // length))
    return Program(
        lambda x: jnp.abs(jnp.fft.rfft(x * jnp.hanning(length))) ** 2, draw.normal(frames, length)
    )


@matmul
def fft_convolution(draw: Draw) -> Program:
    draw.type(*REAL)
    channels, samples = draw.sizes((1e4, 3e5), channels=(1, 32), samples=(2e3, 1e5))
    taps = draw.size(taps=(100, 2000))
    return Program(
        lambda x, response: jax.scipy.signal.fftconvolve(x, response, axes=1),
        draw.normal(channels, samples),
        draw.normal(channels, taps),
    )


@matmul
def dilated_convolution(draw: Draw) -> Program:
    samples, depth, filters, taps = draw.sizes(
        (1e7, 6e8), samples=(500, 3e4), depth=(8, 128), filters=(8, 128), taps=(2, 9)
    )
    dilation = draw.size(dilation=(1, 64))

    def causal(x: Array, kernel: Array) -> Array:
        padding = [((taps - 1) * dilation, 0)]
        return lax.conv_general_dilated(x, kernel, (1,), padding, rhs_dilation=(dilation,))

    return Program(causal, draw.normal(1, depth, samples), draw.normal(filters, depth, taps))


@matmul
def beamforming(draw: Draw) -> Program:
    draw.type(*COMPLEX)
    beams, sensors, samples = draw.sizes(
        (2e6, 1e8), beams=(16, 400), sensors=(8, 400), samples=(100, 1e4)
    )
    return Program(
        lambda steering, x: steering.conj().T @ x,
        draw.normal(sensors, beams),
        draw.normal(sensors, samples),
    )
