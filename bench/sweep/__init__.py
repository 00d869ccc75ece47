"""The sweep's families of JAX programs, a module for each field."""

from . import (
    finance,
    geometry,
    gradients,
    graphs,
    images,
    layers,
    linear_algebra,
    signals,
    simulation,
    statistics,
    text,
)
from .family import by_name

FAMILIES = by_name(
    statistics,
    images,
    signals,
    geometry,
    graphs,
    simulation,
    finance,
    text,
    layers,
    gradients,
    linear_algebra,
)
