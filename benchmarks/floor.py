"""The least time that the hardware needs for a program's convolutions and matrix products."""

import math
import sys
import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr


def count_operations(function: Callable[..., Any], *arguments: Any) -> int:
    """Multiplications and additions. Of a program's forms for several platforms, the cheapest.

    A loop whose length depends on the data, as the tiled lookup's does, counts once.
    """
    jaxpr = jax.make_jaxpr(function)(*arguments).jaxpr
    return _count(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0])


def _count(jaxpr: Jaxpr) -> int:
    total = 0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name == "dot_general":
            (contracted, _), _ = params["dimension_numbers"]
            terms = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
            total += 2 * terms * equation.outvars[0].aval.size
        elif name == "conv_general_dilated":
            kernel = equation.invars[1].aval
            terms = kernel.size // kernel.shape[params["dimension_numbers"].rhs_spec[0]]
            spread = math.prod(params["lhs_dilation"])  # The zeros in a strided one's gradient.
            total += 2 * terms * equation.outvars[0].aval.size // spread
        elif inner := [_count(nested) for nested in jaxprs_in_params(params)]:
            total += min(inner) if name == "cond" else sum(inner) * params.get("length", 1)
    return total


def peak_rate(dtype: str) -> float:
    """Operations per second in a large matrix product."""
    side = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (side, side), dtype)
    product = jax.jit(lambda x: jnp.matmul(x, x, precision="highest"))
    seconds = min(timeit.repeat(lambda: product(matrix).block_until_ready(), number=1, repeat=20))
    return 2 * side**3 / seconds


if __name__ == "__main__":
    print(peak_rate(sys.argv[1]))
