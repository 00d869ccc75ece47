"""Points, boxes, meshes and maps."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .draw import REAL, Draw
from .family import Program, loop, matmul


def boxes(draw: Draw, count: int) -> np.ndarray:
    """Corners are whole pixels, so areas are exact."""
    corners = draw.indices(count, 2, below=400)
    return draw.array(np.hstack([corners, corners + 10 + draw.indices(count, 2, below=150)]))


def intersection_and_union(a: Array, b: Array) -> tuple[Array, Array]:
    sides = jnp.minimum(a[..., 2:], b[..., 2:]) - jnp.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(-1)
    areas = [(box[..., 2:] - box[..., :2]).prod(-1) for box in (a, b)]
    return shared, areas[0] + areas[1] - shared


def rotations(draw: Draw, count: int, side: int) -> np.ndarray:
    return draw.array(np.linalg.qr(draw.random.standard_normal((count, side, side))).Q)


@loop
def box_overlaps(draw: Draw) -> Program:
    found, wanted = draw.sizes((1e5, 5e6), found=(200, 2e4), wanted=(20, 2000))
    return Program(
        lambda a, b: jnp.divide(*intersection_and_union(a[:, None], b)),
        boxes(draw, found),
        boxes(draw, wanted),
    )


@loop
def non_maximum_suppression(draw: Draw) -> Program:
    count = draw.size(boxes=(300, 4000))

    def suppress(ranked: Array) -> Array:
        def step(best: Array, kept: Array) -> Array:
            shared, union = intersection_and_union(ranked[best], ranked)
            return kept & ~(kept[best] & (2 * shared > union) & (jnp.arange(count) > best))

        return lax.fori_loop(0, count, step, jnp.ones(count, bool))

    return Program(suppress, boxes(draw, count))


@loop
def compose_transforms(draw: Draw) -> Program:
    draw.type(*REAL)
    count, side = draw.sizes(count=(5e3, 2e5), side=(2, 4))
    return Program(jnp.matmul, draw.normal(count, side, side), draw.normal(count, side, side))


@loop
def attitude_integration(draw: Draw) -> Program:
    draw.type("f64")
    steps, side = draw.sizes(steps=(8e3, 2e5), side=(3, 4))

    def integrate(start: Array, body: Array, frame: Array) -> Array:
        return lax.fori_loop(0, steps, lambda _, attitude: frame @ attitude @ body, start)

    return Program(integrate, *rotations(draw, 3, side))


@loop
def quaternion_rotation(draw: Draw) -> Program:
    draw.type(*REAL)
    count = draw.size(points=(2e4, 1e6))

    def rotate(q: Array, points: Array) -> Array:
        q /= jnp.linalg.norm(q, axis=1, keepdims=True)
        twice = 2 * jnp.cross(q[:, 1:], points)
        return points + q[:, :1] * twice + jnp.cross(q[:, 1:], twice)

    return Program(rotate, draw.normal(count, 4), draw.normal(count, 3))


@loop
def vertex_normals(draw: Draw) -> Program:
    vertices = draw.size(vertices=(4e3, 2e5))

    def normals(points: Array, faces: Array) -> Array:
        a, b, c = jnp.unstack(points[faces], axis=1)
        return jnp.zeros_like(points).at[faces].add(jnp.cross(b - a, c - a)[:, None])

    return Program(normals, draw.normal(vertices, 3), draw.indices(2 * vertices, 3, below=vertices))


@loop
def haversine_distances(draw: Draw) -> Program:
    draw.type(*REAL)
    origins, targets = draw.sizes((2e4, 1e6), origins=(50, 1e4), targets=(10, 2000))

    def kilometres(a: Array, b: Array) -> Array:
        a, b = jnp.radians(a)[:, None], jnp.radians(b)
        halves = jnp.sin((a - b) / 2) ** 2
        chord = halves[..., 0] + jnp.cos(a[..., 0]) * jnp.cos(b[..., 0]) * halves[..., 1]
        return 12_742 * jnp.arcsin(jnp.sqrt(chord))

    return Program(kilometres, *(draw.uniform(n, 2, low=-60, high=60) for n in (origins, targets)))


@loop
def transverse_mercator(draw: Draw) -> Program:
    draw.type(*REAL)
    count = draw.size(points=(3e3, 2e5))

    def project(latitude: Array, longitude: Array) -> tuple[Array, Array]:
        slope, sigma = jnp.tan(latitude), jnp.sinh(0.082 * jnp.arctanh(0.082 * jnp.sin(latitude)))
        conformal = slope * jnp.sqrt(1 + sigma**2) - sigma * jnp.sqrt(1 + slope**2)
        east = jnp.arcsinh(jnp.sin(longitude) / jnp.hypot(conformal, jnp.cos(longitude)))
        return east, jnp.arctan2(conformal, jnp.cos(longitude))

    return Program(project, *draw.uniform(2, count, low=-1.2, high=1.2))


@loop
def chamfer_distance(draw: Draw) -> Program:
    first, second = draw.sizes((5e4, 3e6), first=(200, 1e4), second=(200, 1e4))
    width = draw.size(width=(2, 3))

    def nearest(a: Array, b: Array) -> tuple[Array, Array]:
        squares = ((a[:, None] - b) ** 2).sum(-1)
        return squares.min(0), squares.min(1)

    return Program(nearest, draw.normal(first, width), draw.normal(second, width))


@loop
def farthest_point_sampling(draw: Draw) -> Program:
    count, picks = draw.sizes((4e4, 3e6), points=(500, 3e4), picks=(30, 500))

    def sample(points: Array) -> Array:
        def step(distances: Array, _: None) -> tuple[Array, Array]:
            pick = distances.argmax()
            return jnp.minimum(distances, ((points - points[pick]) ** 2).sum(1)), pick

        return lax.scan(step, jnp.full(count, jnp.inf), length=picks)[1]

    # Whole coordinates make distances exact: one tie broken otherwise would change every later pick.
    return Program(sample, draw.array(draw.indices(count, 3, below=2000)))


@matmul
def distances_to_planes(draw: Draw) -> Program:
    draw.type(*REAL)
    points, planes = draw.sizes((3e5, 8e6), points=(500, 2e4), planes=(100, 3000))
    width = draw.size(width=(3, 8))
    return Program(lambda x, p: x @ p.T, draw.normal(points, width), draw.normal(planes, width))


@matmul
def procrustes_alignment(draw: Draw) -> Program:
    draw.type(*REAL)
    shapes, points = draw.sizes(shapes=(100, 4000), points=(20, 100))

    def align(a: Array, b: Array) -> Array:
        u, _, vt = jnp.linalg.svd(a.mT @ b)
        return u @ vt

    cloud = draw.normal(shapes, points, 3)
    moved = cloud @ rotations(draw, shapes, 3) + draw.normal(shapes, points, 3, scale=0.05)
    return Program(align, cloud, moved)
