"""Train a model. The same as `flowjax train`."""

import sys

from flowjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
