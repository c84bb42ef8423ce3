"""Times one lookup in each of its forms, with no products kept, by kind of flow."""

import argparse
import functools
import timeit
from collections.abc import Callable
from unittest import mock

import jax
import numpy as np
from frames import enlarged_flow
from tabulate import tabulate

from flowjax import ops, read_flow
from flowjax.devices import compiler_options
from flowjax.ops import windows

# How the volume is held, and how patches are cut from it.
FORMS = {
    "dense": ("dense", windows.cut_by_gather),
    "dense-by-products": ("dense", windows.cut_by_products),
    "tiled": ("tiled", windows.cut_by_gather),
}


def best_time(run: Callable[..., jax.Array], *inputs: object) -> float:
    inputs = jax.device_put(inputs)
    return min(timeit.repeat(lambda: run(*inputs).block_until_ready(), number=1, repeat=6))


def main(arguments: argparse.Namespace) -> None:
    size, rng = arguments.grid, np.random.default_rng(0)
    grid = np.asarray(ops.pixel_grid(*size))
    features = jax.numpy.asarray(rng.normal(size=(2, 1, *size, 256)), arguments.dtype)
    real = enlarged_flow(read_flow(arguments.flow)[0], size) if arguments.flow else None
    targets = {
        "smooth": 1.01 * grid + 0.3,
        **({} if real is None else {"real": grid + real}),
        "uniformly random": rng.random(grid.shape, np.float32) * np.float32(size[::-1]),
    }
    rows = []
    for name in arguments.forms:
        form, cut = FORMS[name]
        jax.clear_caches()
        with mock.patch.object(windows, "cut_by_gather", cut):
            run = jax.jit(ops.BatchLookup.__call__, compiler_options=compiler_options())
            time = functools.partial(
                best_time, run, ops.BatchLookup.of(*features, radius=4, form=form)
            )
            rows.append({"ms": name} | {k: 1e3 * time(xy[None]) for k, xy in targets.items()})
    print(tabulate(rows, "keys", "github", floatfmt=".2f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flow", nargs="?", help="a file of real flow, such as one of Sintel's")
    parser.add_argument("--grid", type=int, nargs=2, default=[135, 240], help="(default: 1080p's)")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=["tiled"])
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16"])
    main(parser.parse_args())
