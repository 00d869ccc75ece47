"""Pricing, risk and time series."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .draw import REAL, Draw
from .family import Program, loop, matmul


def prices(draw: Draw, days: int, assets: int) -> np.ndarray:
    return draw.array(100 * np.exp(draw.normal(days, assets, scale=0.01).cumsum(0)))


@loop
def black_scholes(draw: Draw) -> Program:
    draw.type(*REAL)
    options = draw.size(options=(1e4, 6e5))

    def price(spot: Array, strike: Array, years: Array, volatility: Array) -> tuple[Array, Array]:
        spread, discounted = volatility * jnp.sqrt(years), strike * jnp.exp(-0.03 * years)
        d = jnp.log(spot / discounted) / spread + spread / 2
        delta = jax.scipy.stats.norm.cdf(d)
        return spot * delta - discounted * jax.scipy.stats.norm.cdf(d - spread), delta

    return Program(
        price, *draw.uniform(2, options, low=70, high=130), *draw.uniform(2, options, low=0.1)
    )


@loop
def asian_option_paths(draw: Draw) -> Program:
    draw.type(*REAL)
    paths, days = draw.sizes((3e4, 1.5e6), paths=(500, 5e4), days=(12, 365))

    def payoffs(key: Array, volatility: Array) -> Array:
        shocks = volatility * days**-0.5 * jax.random.normal(key, (paths, days), volatility.dtype)
        return jax.nn.relu(jnp.exp(shocks.cumsum(1)).mean(1) - 0.9)

    return Program(payoffs, draw.key(), draw.uniform(low=0.2, high=0.5))


@loop
def maximum_drawdown(draw: Draw) -> Program:
    draw.type(*REAL)
    days, assets = draw.sizes((3e4, 2e6), days=(250, 2e4), assets=(3, 2000))
    axis = draw.choice(days_first=0, days_last=1)
    history = draw.array(np.moveaxis(prices(draw, days, assets), 0, axis))
    return Program(lambda x: (1 - x / lax.cummax(x, axis)).max(axis), history)


@loop
def rolling_volatility(draw: Draw) -> Program:
    draw.type(*REAL)
    days, assets, window = draw.sizes((4e5, 2e7), days=(300, 1e4), assets=(3, 500), window=(5, 120))

    def rolling_mean(x: Array) -> Array:
        return lax.reduce_window(x, 0.0, lax.add, (window, 1), (1, 1), "VALID") / window

    def volatility(history: Array) -> Array:
        returns = jnp.diff(history, axis=0) / history[:-1]
        return jnp.sqrt(252 * (rolling_mean(returns**2) - rolling_mean(returns) ** 2))

    return Program(volatility, prices(draw, days, assets))


@loop
def garch_likelihood(draw: Draw) -> Program:
    draw.type(*REAL)
    days = draw.size(days=(2e4, 1e6))

    def likelihoods(returns: Array, weights: Array) -> Array:
        def step(variance: Array, r: Array) -> tuple[Array, Array]:
            following = weights[0] + weights[1] * r**2 + weights[2] * variance
            return following, -0.5 * (jnp.log(variance) + r**2 / variance)

        return lax.scan(step, returns.var(), returns)[1]

    return Program(likelihoods, draw.normal(days), draw.uniform(3, low=0.1, high=0.45))


@loop
def binomial_tree(draw: Draw) -> Program:
    draw.type("f64")
    options, levels = draw.sizes((2e3, 3e4), options=(1, 200), levels=(100, 1000))
    up = float(np.exp(0.3 * levels**-0.5))

    def american_put(strike: Array) -> Array:
        def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            values, spots = state
            held = (jnp.roll(values, -1) + up * values) / (1 + up) * (1 - 0.03 / levels)
            return jnp.maximum(held, strike - spots * up), spots * up

        spots = 100 * up ** (2.0 * jnp.arange(levels + 1) - levels)
        return lax.fori_loop(0, levels, step, (jax.nn.relu(strike - spots), spots))[0][0]

    return Program(jax.vmap(american_put), draw.uniform(options, low=80, high=120))


@loop
def bond_durations(draw: Draw) -> Program:
    draw.type(*REAL)
    bonds, payments = draw.sizes((4e4, 2e6), bonds=(1e3, 2e5), payments=(4, 60))

    def duration(flows: Array, years: Array, yields: Array) -> tuple[Array, Array]:
        present = flows / (1 + yields[:, None]) ** years
        return present.sum(1), (present * years).sum(1) / present.sum(1)

    flows, years = draw.uniform(2, bonds, payments, high=30)
    return Program(duration, flows, years, draw.uniform(bonds, high=0.08))


@loop
def calendar_dates(draw: Draw) -> Program:
    draw.type("s32", "s32", "s64")
    count = draw.size(timestamps=(1e4, 8e5))

    def civil(seconds: Array) -> tuple[Array, ...]:
        """Howard Hinnant's `civil_from_days`."""
        era, day = jnp.divmod(seconds // 86_400 + 719_468, 146_097)
        year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
        day -= 365 * year + year // 4 - year // 100
        month = (5 * day + 2) // 153
        day -= (153 * month + 2) // 5
        return 400 * era + year + (month >= 10), (month + 2) % 12 + 1, day + 1

    return Program(civil, draw.integers(count, low=-(2**31), high=2**31))


@loop
def lp_risk_measure(draw: Draw) -> Program:
    draw.type(*REAL)
    scenarios, assets = draw.sizes((6e4, 3e6), scenarios=(500, 1e5), assets=(5, 500))
    order = draw.choice(root=0.5, square=2, cube=3, fourth=4)
    return Program(
        lambda x, p: (jnp.abs(x - x.mean(0)) ** p).mean(0) ** (1 / p),
        draw.normal(scenarios, assets),
        draw.array(order),
    )


@matmul
def factor_regression(draw: Draw) -> Program:
    draw.type(*REAL)
    days, factors, assets = draw.sizes(
        (5e6, 4e8), days=(500, 2e4), factors=(5, 100), assets=(20, 1000)
    )
    return Program(
        lambda x, y: jax.scipy.linalg.solve(x.T @ x, x.T @ y, assume_a="pos"),
        draw.normal(days, factors),
        draw.normal(days, assets),
    )
