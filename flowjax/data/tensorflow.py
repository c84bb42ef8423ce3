"""TensorFlow and TFDS, which only tf.data input and prepared data sets need."""

import importlib
import os
from typing import Any

from ..errors import FlowjaxError

# The "data" extra. It is spelt out, since flowjax's own name is on no index.
REQUIREMENTS = (
    "importlib-resources",
    "numpy<2.6",
    "tensorflow-cpu>=2.20",
    "tensorflow-datasets>=4.9.10",
)


def import_from_extra(module: str) -> Any:
    # JAX sets 1, at which tf.data warns of "starvation" whenever a step takes long to compile.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        quoted = " ".join(f'"{requirement}"' for requirement in REQUIREMENTS)
        raise FlowjaxError(
            f'This needs {error.name}, from the "data" extra. With uv, put "uv" in front of this: '
            f"pip install {quoted}"
        ) from None
