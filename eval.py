"""Score a model on benchmarks. The same as `flowjax eval`."""

import sys

from flowjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
