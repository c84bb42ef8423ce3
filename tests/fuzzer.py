"""Feeds damaged files to our parsers, in a process that may grow by 1 GB and stall for 20 s.

Usage: python -m tests.fuzzer LIMIT FILE...
LIMIT is a number of inputs, or of seconds with an "s" after it. A failure keeps its input.
"""

import collections
import faulthandler
import io
import itertools
import json
import random
import re
import resource
import sys
import time
import zipfile
from pathlib import Path

import numpy as np

import flowjax
from flowjax.io import FLOW_FORMATS
from flowjax.weights import load_weights

HEADER_BYTES = 30_000  # Beyond them, a checkpoint has only its tensors' values.
NUMBERS = [0, 1, 2, 127, 255, 256, 11_000, 65_535, 2**24, 2**31 - 1, 2**32 - 1, 2**40, 2**63]
VALUES = [None, True, -1, 0, 8.0, 1e99, 10**30, "", "raft", "dip", "s2f", [], [[]], {}, [10**9] * 3]


def damage(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(1 + min(len(content), rng.choice([32, 256, HEADER_BYTES, HEADER_BYTES])))
        number, width = rng.choice(NUMBERS), rng.choice([1, 2, 4, 8])
        match rng.randrange(7):
            case 0 | 1:
                content[at : at + 1] = rng.randbytes(1)
            case 2:
                order = rng.choice(["little", "big"])
                content[at : at + width] = (number % 256**width).to_bytes(width, order)
            case 3:
                content[at : at + rng.choice([0, width])] = rng.randbytes(rng.randrange(3))
            case 4:
                content[at:at] = content[max(at - 8 * width, 0) : at] * rng.choice([1, 2, 500])
            case 5:
                content[at:] = re.sub(rb"\d+", b"%d" % number, content[at:], count=1)
            case 6:
                del content[rng.choice([at, rng.randrange(len(content) + 1)]) :]
    return bytes(content)


def damage_inside_zip(content, rng):
    """Its checksums would otherwise stop all damage before our own code."""
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, damage(old.read(name), rng) if ".pkl" in name else old.read(name))
    return out.getvalue()


def damage_description(content, rng):
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    fields = json.loads(header["__metadata__"]["flowjax"])
    table = rng.choice([fields, fields["options"], fields["options"]])
    table[rng.choice([*table, "dtype", "small"])] = rng.choice(VALUES)
    text = json.dumps(header | {"__metadata__": {"flowjax": json.dumps(fields)}}).encode()
    return len(text).to_bytes(8, "little") + text + content[end:]


def read(path):
    if path.suffix in FLOW_FORMATS:
        flow, valid = flowjax.read_flow(path)
        assert np.isfinite(flow).all()
        assert flow.shape == (*valid.shape, 2)
    else:
        load_weights(None, path, {})


def status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main(limit, *files):
    seeds = [(Path(file), Path(file).read_bytes()) for file in files]
    for path, _ in seeds:
        read(path)
    resident, cap = status("VmHWM"), status("VmSize") + 2**30
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    rng, counts, start = random.Random(0), collections.Counter(), time.monotonic()
    for number, (path, content) in enumerate(itertools.cycle(seeds)):
        if (time.monotonic() - start if limit.endswith("s") else number) >= int(limit.rstrip("s")):
            break
        ways = [damage]
        ways += [damage_inside_zip] * 3 * content.startswith(b"PK")
        ways += [damage_description] * (path.suffix == ".safetensors")
        (damaged := path.with_stem("damaged")).write_bytes(rng.choice(ways)(content, rng))
        faulthandler.dump_traceback_later(20, exit=True)
        try:
            read(damaged)
            counts["read"] += 1
        except flowjax.FlowjaxError:
            counts["refused"] += 1
    faulthandler.cancel_dump_traceback_later()
    print(json.dumps({**counts, "grown_bytes": status("VmHWM") - resident}))


if __name__ == "__main__":
    main(*sys.argv[1:])
