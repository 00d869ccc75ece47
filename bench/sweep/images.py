"""Preparing, filtering and convolving images."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .draw import NEURAL, REAL, Draw
from .family import Program, loop, matmul

CHANNELS_LAST = ("NHWC", "HWIO", "NHWC")
CHANNELS_FIRST = ("NCHW", "OIHW", "NCHW")


@loop
def to_channels_first(draw: Draw) -> Program:
    draw.type("u8")
    height, width = draw.sizes((1e5, 3e6), height=(200, 2000), width=(200, 2500))
    channels = draw.choice(rgb=3, rgba=4)
    return Program(
        lambda image, mean, scale: ((image / 255 - mean) / scale).transpose(2, 0, 1),
        draw.integers(height, width, channels, high=256),
        *(draw.array(draw.random.uniform(0.2, 0.5, channels), "f32") for _ in range(2)),
    )


@loop
def pixel_shuffle(draw: Draw) -> Program:
    draw.type(*NEURAL)
    height, width, depth = draw.sizes((5e4, 1e6), height=(30, 400), width=(30, 400), depth=(3, 32))
    factor = draw.size(factor=(2, 3))

    def shuffle(x: Array) -> Array:
        blocks = x.reshape(height, width, depth, factor, factor).transpose(0, 3, 1, 4, 2)
        return blocks.reshape(height * factor, width * factor, depth)

    return Program(shuffle, draw.normal(height, width, depth * factor**2))


@loop
def mirror_average(draw: Draw) -> Program:
    draw.type(*REAL)
    height, width = draw.sizes((4e5, 8e6), height=(300, 4000), width=(300, 4000))
    axes = draw.choice(left_right=1, half_turn=(0, 1))
    return Program(lambda x: (x + jnp.flip(x, axes)) / 2, draw.uniform(height, width))


@loop
def sobel_edges(draw: Draw) -> Program:
    height, width = draw.sizes((1e5, 4e6), height=(200, 2500), width=(200, 2500))
    mode = draw.choice(zeros="constant", edge="edge", reflect="reflect")

    def edges(image: Array) -> Array:
        x = jnp.pad(image, 1, mode)
        down, across = x[:-2] + 2 * x[1:-1] + x[2:], x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]
        return jnp.hypot(down[:, 2:] - down[:, :-2], across[2:] - across[:-2])

    return Program(edges, draw.uniform(height, width))


@loop
def bilinear_warp(draw: Draw) -> Program:
    height, width = draw.sizes((3e4, 1.5e6), height=(100, 1500), width=(100, 1500))

    def warp(image: Array, flow: Array) -> Array:
        places = jnp.indices((height, width)) + flow
        return jax.scipy.ndimage.map_coordinates(image, list(places), 1, "nearest")

    return Program(warp, draw.uniform(height, width), draw.normal(2, height, width, scale=3))


@loop
def average_pool(draw: Draw) -> Program:
    height, width, depth = draw.sizes((2e5, 5e6), height=(28, 300), width=(28, 300), depth=(3, 200))
    side, stride = draw.sizes(window=(2, 5), stride=(1, 2))
    axes = draw.choice(channels_last=(0, 1, 2), channels_first=(2, 0, 1))
    shape, window, strides = (
        [sizes[axis] for axis in axes]
        for sizes in ((height, width, depth), (side, side, 1), (stride, stride, 1))
    )
    return Program(
        lambda x: lax.reduce_window(x, 0.0, lax.add, window, strides, "SAME") / side**2,
        draw.normal(*shape),
    )


@loop
def morphological_opening(draw: Draw) -> Program:
    draw.type("u8", "u16")
    height, width = draw.sizes((2e4, 2e5), height=(100, 1000), width=(100, 1000))
    window = draw.sizes(tall=(3, 11), wide=(3, 11))

    def opening(x: Array) -> Array:
        brightest = x.dtype.type(jnp.iinfo(x.dtype).max)
        eroded = lax.reduce_window(x, brightest, lax.min, window, (1, 1), "SAME")
        return lax.reduce_window(eroded, x.dtype.type(0), lax.max, window, (1, 1), "SAME")

    return Program(opening, draw.integers(height, width, high=256))


@loop
def rgb_to_hsv(draw: Draw) -> Program:
    height, width = draw.sizes((5e4, 2e6), height=(150, 2000), width=(150, 2000))
    axis = draw.choice(channels_last=2, channels_first=0)

    def convert(image: Array) -> Array:
        r, g, b = jnp.unstack(image, axis=axis)
        value = image.max(axis)
        chroma = value - image.min(axis)
        sixths = jnp.select(
            [value == r, value == g], [(g - b) / chroma, (b - r) / chroma + 2], (r - g) / chroma + 4
        )
        return jnp.stack([sixths / 6 % 1, chroma / value, value], axis)

    return Program(convert, draw.array(np.moveaxis(draw.uniform(3, height, width), 0, axis)))


@loop
def integral_image(draw: Draw) -> Program:
    draw.type("u8")
    height, width = draw.sizes((3e4, 2e6), height=(150, 2000), width=(150, 2000))
    return Program(
        lambda x: x.astype(jnp.int32).cumsum(0).cumsum(1), draw.integers(height, width, high=256)
    )


@loop
def equalise_histogram(draw: Draw) -> Program:
    draw.type("u8")
    height, width = draw.sizes((1e5, 4e6), height=(200, 2500), width=(200, 2500))

    def equalise(image: Array) -> Array:
        below = jnp.bincount(image.ravel(), length=256).cumsum()
        return (below * 255 // image.size).astype(jnp.uint8)[image]

    return Program(equalise, np.minimum(*draw.integers(2, height, width, high=256)))


@loop
def alpha_blend(draw: Draw) -> Program:
    draw.type("u8")
    height, width = draw.sizes((1e5, 3e6), height=(200, 2000), width=(200, 2500))

    def blend(front: Array, back: Array) -> Array:
        alpha = front[..., 3:].astype(jnp.uint16)
        return ((front[..., :3] * alpha + back * (255 - alpha) + 127) // 255).astype(jnp.uint8)

    return Program(blend, *(draw.integers(height, width, depth, high=256) for depth in (4, 3)))


@loop
def random_crops(draw: Draw) -> Program:
    draw.type("u8", "f32")
    batch, height, width = draw.sizes((1e5, 3e6), batch=(8, 500), height=(24, 230), width=(24, 230))

    def crop(image: Array, corner: Array, flip: Array) -> Array:
        padded = jnp.pad(image, ((4, 4), (4, 4), (0, 0)))
        cut = lax.dynamic_slice(padded, (corner[0], corner[1], 0), image.shape)
        return jnp.where(flip, cut[:, ::-1], cut)

    images = draw.uniform(batch, height, width, 3, high=256)
    return Program(jax.vmap(crop), images, draw.indices(batch, 2, below=9), draw.mask(batch))


@matmul
def convolution_layer(draw: Draw) -> Program:
    batch, height, width, depth, filters = draw.sizes(
        (1e6, 4e7),
        batch=(1, 16),
        height=(14, 120),
        width=(14, 120),
        depth=(3, 128),
        filters=(8, 128),
    )
    side, stride = draw.choice(three=(3, 1), five=(5, 1), three_stride_2=(3, 2))
    layouts = draw.choice(channels_last=CHANNELS_LAST, channels_first=CHANNELS_FIRST)
    x, kernel = draw.normal(batch, height, width, depth), draw.weights(side, side, depth, filters)
    if layouts == CHANNELS_FIRST:
        x, kernel = draw.array(x.transpose(0, 3, 1, 2)), draw.array(kernel.transpose(3, 2, 0, 1))

    def layer(x: Array, kernel: Array) -> Array:
        return jax.nn.relu(
            lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=layouts)
        )

    return Program(layer, x, kernel)


@matmul
def transposed_convolution(draw: Draw) -> Program:
    batch, height, width, depth, filters = draw.sizes(
        (3e5, 2e7), batch=(1, 8), height=(8, 64), width=(8, 64), depth=(16, 200), filters=(3, 128)
    )
    side = draw.size(window=(2, 4))
    return Program(
        lambda x, kernel: lax.conv_transpose(x, kernel, (2, 2), "SAME"),
        draw.normal(batch, height, width, depth),
        draw.weights(side, side, depth, filters),
    )


@matmul
def separable_convolution(draw: Draw) -> Program:
    height, width, depth = draw.sizes(
        (1e4, 5e5), height=(14, 150), width=(14, 150), depth=(16, 300)
    )
    side, filters = draw.choice(three=3, five=5), draw.size(filters=(16, 200))

    def layer(x: Array, depthwise: Array, pointwise: Array) -> Array:
        x = lax.conv_general_dilated(
            x, depthwise, (1, 1), "SAME", dimension_numbers=CHANNELS_LAST, feature_group_count=depth
        )
        return jax.nn.hard_swish(x) @ pointwise

    x = draw.normal(1, height, width, depth)
    return Program(layer, x, draw.weights(side, side, 1, depth), draw.weights(depth, filters))


@matmul
def fourier_filter(draw: Draw) -> Program:
    draw.type(*REAL)
    height, width = draw.sizes((1e4, 4e5), height=(64, 1000), width=(64, 1000))
    return Program(
        lambda image, gain: jnp.fft.ifft2(jnp.fft.fft2(image) * gain).real,
        draw.normal(height, width),
        draw.uniform(height, width),
    )
