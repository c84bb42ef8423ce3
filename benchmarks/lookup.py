"""Times one tiled lookup on 1080p's grid, with no products kept, by kind of flow."""

import argparse
import functools
import timeit

import jax
import numpy as np
from frames import enlarged_flow
from tabulate import tabulate

from flowjax import ops, read_flow
from flowjax.devices import compiler_options

SIZE = 135, 240


def main(flow_file: str) -> None:
    rng, grid = np.random.default_rng(0), np.asarray(ops.pixel_grid(*SIZE))
    features = rng.normal(size=(2, 1, *SIZE, 256)).astype(np.float32)
    lookup = ops.BatchLookup.of(*features, radius=4, form="tiled")
    run = jax.jit(ops.BatchLookup.__call__, compiler_options=compiler_options())
    targets = {
        "smooth": 1.01 * grid + 0.3,
        "real": grid + enlarged_flow(read_flow(flow_file)[0], SIZE),
        "uniformly random": rng.random(grid.shape, np.float32) * np.float32(SIZE[::-1]),
    }

    def once(points: np.ndarray) -> None:
        run(lookup, points[None]).block_until_ready()

    times = {
        kind: min(timeit.repeat(functools.partial(once, points), number=1, repeat=6))
        for kind, points in targets.items()
    }
    rows = [(kind, 1e3 * seconds, seconds / times["smooth"]) for kind, seconds in times.items()]
    print(tabulate(rows, ["flow", "ms", "against smooth"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flow", help="a file of real flow, such as one of Sintel's")
    main(parser.parse_args().flow)
