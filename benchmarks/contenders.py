"""Runs contenders in turns. Each has a process, so that its memory is its own."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from worker import PROCESS_JOBS, Case

HERE = Path(__file__).resolve().parent

# A case's fields, its facts and its "times". One that failed, as for lack of memory, has no times.
Result = dict[str, Any]


class Contender:
    def __init__(self, case: Case, python: str, environment: dict[str, str]) -> None:
        side = "flowjax" if case.mode == "flowjax" else "peer"
        script = HERE / f"{'process' if case.job in PROCESS_JOBS else side}_worker.py"
        self.result: Result = dataclasses.asdict(case) | {"times": []}
        self._process = subprocess.Popen(
            [python, script, case.to_json()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            text=True,
            bufsize=1,
        )

    def listen(self) -> bool:
        for line in self._process.stdout:
            if line.startswith("RESULT "):
                self.result |= json.loads(line.removeprefix("RESULT "))
                return True
        self._process.wait()
        return False

    def time(self) -> None:
        if self._process.poll() is None:
            self._process.stdin.write("\n")
            if self.listen():
                self.result["times"].append(self.result.pop("seconds"))

    def finish(self) -> Result:
        self._process.stdin.close()
        self.listen()
        self._process.wait()
        return self.result


def race(
    cases: list[Case], peer_python: str, environment: dict[str, str], rounds: int, together: bool
) -> list[Result]:
    """Unless they warm up `together`, only one runs at any time."""
    contenders = []
    for case in cases:
        print(f"Starting {case}", file=sys.stderr)
        python = sys.executable if case.mode == "flowjax" else peer_python
        contenders.append(Contender(case, python, environment))
        if not together:
            contenders[-1].listen()
    for contender in contenders if together else ():
        contender.listen()
    for _ in range(rounds):
        for contender in contenders:
            contender.time()
    return [contender.finish() for contender in contenders]
