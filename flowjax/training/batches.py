"""Each step's global batch, on the devices: from files, synthetic scenes or the caller."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding
from jaxtyping import Array, Bool

from .. import ops
from ..data.colour import add_noise, jitter_colours, jitter_like_spynet
from ..data.pipeline import SampleStream, host_batches
from ..data.synthetic import generate_scene
from ..errors import FlowjaxError, about
from .recipe import Recipe
from .step import COLOURS, TRAINING_SCENES, Batch, step_key

OwnData = Callable[[int], Any] | Iterable[Any]


def check_batch_size(recipe: Recipe) -> None:
    devices, size = jax.device_count(), recipe.batch_size
    if size % (unit := devices * recipe.accumulate):
        valid = sorted({unit, 2 * unit, max(size // unit, 1) * unit, (size // unit + 1) * unit})
        raise FlowjaxError(
            f"batch_size is global, and {size} does not divide among {devices} device(s) in "
            f"{recipe.accumulate} part(s). Valid values are multiples of {unit}, such as "
            f"{', '.join(map(str, valid))}."
        )


def _keys(recipe: Recipe, split: NamedSharding, stream: Any, step: Any) -> Array:
    """One key per row of the batch, which depends on no device count."""
    key = step_key(recipe, stream, step)
    rows = jax.lax.with_sharding_constraint(jnp.arange(recipe.batch_size), split)
    return jax.vmap(functools.partial(jax.random.fold_in, key))(rows)


def scene_generator(recipe: Recipe, split: NamedSharding) -> Callable[[int, int], Batch]:
    """A function from a stream and a step to a batch of scenes."""

    def generate(stream: Array, step: Array) -> Batch:
        keys = _keys(recipe, split, stream, step)
        scenes = jax.vmap(lambda key: generate_scene(key, *recipe.crop, recipe.synthetic))(keys)
        return Batch(scenes.frame1, scenes.frame2, scenes.flow)

    return jax.jit(generate, out_shardings=split)


def colour_augmenter(recipe: Recipe, split: NamedSharding) -> Callable[[Batch, int, Any], Batch]:
    """A function of a batch, its step, and which of its rows have sparse ground truth."""

    def augment_pair(key: Array, frames: Array, sparse: Bool[Array, ""]) -> Array:
        jitter_key, noise_key = jax.random.split(key)
        frames = ops.to_unit_range(frames)
        if recipe.colour_jitter and recipe.colour_style == "spynet":
            frames = jitter_like_spynet(jitter_key, frames)
        elif recipe.colour_jitter:
            frames = jitter_colours(jitter_key, frames, sparse)
        return add_noise(noise_key, frames, recipe.noise) if recipe.noise else frames

    @functools.partial(jax.jit, out_shardings=split)
    def augment(batch: Batch, step: Array, sparse: Bool[Array, "*batch"]) -> Batch:
        frames = jax.vmap(augment_pair)(
            _keys(recipe, split, COLOURS, step),
            jnp.stack([batch.frames1, batch.frames2], axis=1),
            jnp.broadcast_to(sparse, recipe.batch_size),
        )
        return batch._replace(frames1=frames[:, 0], frames2=frames[:, 1])

    return augment if recipe.colour_jitter or recipe.noise else lambda batch, *_: batch


def host_share(batch_size: int) -> range:
    """This host's rows. The mesh lists devices host by host."""
    rows = batch_size // jax.device_count()
    before = sum(device.process_index < jax.process_index() for device in jax.devices())
    return range(rows * before, rows * (before + jax.local_device_count()))


def _to_devices(rows: Any, recipe: Recipe, split: NamedSharding) -> Any:
    def place(local: np.ndarray) -> jax.Array:
        return jax.make_array_from_process_local_data(
            split, local, (recipe.batch_size, *local.shape[1:])
        )

    return jax.tree.map(place, rows)


def synthetic_batches(
    generate: Callable[[int, int], Batch], recipe: Recipe, split: NamedSharding, first_step: int
) -> Iterator[Batch]:
    augment = colour_augmenter(recipe, split)
    for step in itertools.count(first_step):
        yield augment(generate(TRAINING_SCENES, step), step, False)


def file_batches(
    stream: SampleStream, recipe: Recipe, split: NamedSharding, first_step: int
) -> Iterator[Batch]:
    augment = colour_augmenter(recipe, split)
    batches = host_batches(stream, recipe.batch_size, host_share(recipe.batch_size), first_step)
    for step, rows in enumerate(batches, first_step):
        arrays = _to_devices(rows, recipe, split)
        sparse = arrays.pop("sparse")
        yield augment(Batch(**arrays), step, sparse)


def own_batches(
    data: OwnData, recipe: Recipe, split: NamedSharding, first_step: int
) -> Iterator[Batch]:
    """The caller's batches as they are. An iterable is replayed up to `first_step`."""
    given = (
        map(data, itertools.count(first_step))
        if callable(data)
        else itertools.islice(data, first_step, None)
    )
    rows = len(host_share(recipe.batch_size))
    for step, arrays in enumerate(given, first_step):
        with about(f"Batch {step}"):
            yield _to_devices(_checked(arrays, rows), recipe, split)
    raise FlowjaxError(f"The data ran out before step {recipe.steps}. Make it repeat.")


def _checked(arrays: Any, rows: int) -> Batch:
    try:
        batch = Batch(**arrays) if isinstance(arrays, Mapping) else Batch(*arrays)
    except TypeError:
        raise FlowjaxError(f"Expected a tuple or a dict of {', '.join(Batch._fields)}.") from None
    batch = Batch._make(None if array is None else np.asarray(array) for array in batch)
    ops.check_frames(batch.frames1, batch.frames2)
    size = (rows, *batch.frames1.shape[1:3])
    shapes = [array.shape for array in batch if array is not None]
    if shapes[0][:-1] != size or shapes[2:] not in ([(*size, 2)], [(*size, 2), size]):
        raise FlowjaxError(f"Expected frames, flow and mask for {size} pixels, but got {shapes}.")
    return batch
