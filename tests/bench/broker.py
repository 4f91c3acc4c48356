"""Work in a process sandbox's workspace, as a multiple of the same work with no sandbox.

Run it through tools/bench. FILE_ROUNDS sets the number of rounds.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from files import make_source
from harness import ROOT, write_files
from measuring import missed, new_home, report

TARGETS = {"git status": 1.1, "grep -r": 1.1, "compiling": 1.15, "untar": 3.5}
WAYS = {"none": None, "wrap": (), "hiding .env": ("--hide", ".env")}


def measure(home, source, flags):
    place = tempfile.mkdtemp(dir=home.workspace)
    write_files(Path(place), {".env": ""})
    wrap = [] if flags is None else [*home.program, "wrap", *flags, "--"]
    command = [*wrap, sys.executable, source / "file-work.py", source, "1", "."]
    (times,) = json.loads(subprocess.check_output(command, cwd=place, env=home.env))
    return {task: seconds for task, (seconds, _) in times.items()}


def main():
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        home = new_home(Path(scratch))
        source = make_source(home, with_npm=False)
        subprocess.run(["tar", "-cf", source / "sources.tar", "include", "lib/base"], cwd=ROOT,
                       check=True)
        rounds = [{way: measure(home, source, flags) for way, flags in WAYS.items()}
                  for _ in range(int(os.environ.get("FILE_ROUNDS", "5")))]
    for way in list(WAYS)[1:]:
        for task in rounds[0][way]:
            ours, plain = (statistics.median(each[name][task] for each in rounds)
                           for name in (way, "none"))
            report(f"{way}: {task}; no sandbox", ours, plain, "s",
                   TARGETS.get(task) if way == "wrap" else None)
    return len(missed) > 0


if __name__ == "__main__":
    sys.exit(main())
