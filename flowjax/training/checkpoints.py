"""Asynchronous Orbax checkpoints of the training state.

The state is the same on every device, so process 0 alone saves and restores it, as NumPy arrays.
A checkpoint therefore knows nothing of the devices that wrote it, and hosts need share no disk.
"""

import contextlib
import glob
from collections.abc import Iterator
from typing import Any

import orbax.checkpoint as ocp

from ..errors import FlowjaxError
from ..io import PathLike, as_path
from .step import TrainState


class Checkpoints:
    """Keeps the last two. One counts only once it is complete, and is renamed into place."""

    def __init__(self, folder: PathLike) -> None:
        self._folder = folder
        as_path(folder).mkdir(parents=True, exist_ok=True)  # Older Orbax cannot, for one process.
        options = ocp.CheckpointManagerOptions(
            create=False,
            max_to_keep=2,
            cleanup_tmp_directories=True,
            multiprocessing_options=ocp.options.MultiprocessingOptions(active_processes={0}),
        )
        # Orbax finds the parts of its OCDBT format by a pattern that includes the folder. With a
        # bracket in that, it finds none, and leaves a checkpoint that cannot be restored.
        handler = ocp.PyTreeCheckpointHandler(use_ocdbt=glob.escape(str(folder)) == str(folder))
        self._manager = ocp.CheckpointManager(folder, options=options, item_handlers=handler)

    @property
    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, state: TrainState) -> None:
        """Returns at once; the previous save's failure, if any, is raised here."""
        with self._explained("save"):
            self._manager.save(int(state.step), args=ocp.args.PyTreeSave(state), force=True)

    def restore(self, template: TrainState) -> TrainState:
        with self._explained(f"restore step {self.latest_step} of"):
            state: Any = self._manager.restore(
                self.latest_step, args=ocp.args.PyTreeRestore(template)
            )
        return state

    def close(self) -> None:
        with self._explained("save"):
            self._manager.close()

    @contextlib.contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:  # TensorStore reports a full disk as a ValueError.
            cause = str(error).partition(" [")[0]
            raise FlowjaxError(
                f"Cannot {action} the checkpoints in {self._folder}: {cause}"
            ) from None
