"""List the models, and the weights that load by name."""

import argparse

from tabulate import tabulate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(arguments: argparse.Namespace) -> None:
    from ..models import MODELS
    from ..weights import BUNDLED, CHECKPOINTS, DEFAULT_CHECKPOINTS, cache_folder

    models = [(name, DEFAULT_CHECKPOINTS.get(name, "needs none")) for name in MODELS]
    checkpoints = [
        (name, model, "our synthetic scenes", "-", "Apache-2.0; in the package")
        for name, model in BUNDLED.items()
    ]
    checkpoints += [
        (name, entry.model, entry.trained_on, entry.scores or "-", entry.licence)
        for name, entry in CHECKPOINTS.items()
    ]
    print(tabulate(models, ["model", "default weights"]), end="\n\n")
    print(tabulate(checkpoints, ["weights", "model", "trained on", "published scores", "licence"]))
    print(
        "\nSintel scores are endpoint errors, clean / final. KITTI 2015's Fl is in percent.\n"
        "Each + adds a training stage. docs/choosing.md has the licences in full.\n"
        "sea-raft-l takes the weights of sea-raft-m.\n"
        "With RAFT's weights, region-weighted RAFT equals RAFT. Its authors published none.\n"
        f"Downloads are kept in {cache_folder()}."
    )
