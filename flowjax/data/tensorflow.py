"""TensorFlow and TFDS, which only tf.data input and prepared data sets need."""

import importlib
import os
from typing import Any

from ..errors import FlowjaxError


def import_from_extra(module: str) -> Any:
    # JAX sets 1, at which tf.data warns of "starvation" whenever a step takes long to compile.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise FlowjaxError(
            f'This needs {error.name}. In flowjax\'s folder, run: pip install ".[data]"'
        ) from None
