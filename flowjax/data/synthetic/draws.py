"""Random numbers for a scene, cut from one array: a generator call for each compiles slowly."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


class Draws:
    """Hands out `count` random numbers, each once."""

    def __init__(self, key: Array, count: int) -> None:
        self._numbers, self._used = jax.random.uniform(key, (count,)), 0

    def uniform(self, low: float | Array, high: float | Array, *shape: int) -> Float[Array, "..."]:
        start, self._used = self._used, self._used + math.prod(shape)
        return low + (high - low) * self._numbers[start : self._used].reshape(shape)

    def log_uniform(self, low: float, high: float, *shape: int) -> Float[Array, "..."]:
        return jnp.exp(self.uniform(jnp.log(low), jnp.log(high), *shape))

    def signed(self, *shape: int) -> Float[Array, "..."]:
        return self.uniform(-1, 1, *shape)

    def chance(self, probability: float, *shape: int) -> Bool[Array, "..."]:
        return self.uniform(0, 1, *shape) < probability


def rotation(angle: Float[Array, "*shape"]) -> Float[Array, "*shape 2 2"]:
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([cos, -sin, sin, cos], axis=-1).reshape(*angle.shape, 2, 2)
