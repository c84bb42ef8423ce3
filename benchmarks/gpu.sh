#!/usr/bin/env bash
# Measures the GPU targets in docs/performance.md. Run it again to resume.
# Usage: benchmarks/gpu.sh RESULTS.json [further options of run.py]
set -euo pipefail
here=$(dirname "$0")
race() { python "$here/run.py" --dtype bfloat16 --models raft --compile-together --results "$@"; }

race "$@" --jobs inference --sizes 436x1024 --batches 1 8
race "$@" --jobs training --sizes 368x496 --batches 8
race "$@" --jobs inference --sizes 2160x3840 --batches 1 --peers
python "$here/lookup.py" --dtype bfloat16 --grid 55 128 --forms dense dense-by-products tiled
