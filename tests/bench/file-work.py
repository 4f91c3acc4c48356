"""Runs in a sandbox, and times everyday work in each folder that it is given.

It prints JSON: for each folder and task, the median seconds and the file server's interrupts, which
are about one for each request. The first argument is the folder that has the archives.
"""

import json
import os
import statistics
import subprocess
import sys
import time

SOURCE, ROUNDS, *PLACES = sys.argv[1:]
NPM = f"node {SOURCE}/npm/bin/npm-cli.js --cache {SOURCE}/cache --no-update-notifier"
# Each task has what comes before it, and how many times it is timed in a round.
TASKS = {
    "untar": ("mkdir tree", f"tar -xf {SOURCE}/tree.tar -C tree", 1),
    "git status": (f"tar -xf {SOURCE}/git.tar -C tree; sleep 1; cd tree; git status; git status",
                   "cd tree; git status --short", 5),
    "grep -r": ("grep -r absent tree/src", "grep -r absent tree/src", 3),
    "imports": (f"tar -xf {SOURCE}/modules.tar; python3 -m modules; python3 -m modules",
                "python3 -m modules", 3),
    "rm -rf": ("rm -rf modules tree/.git", "rm -rf tree", 1),
    "compiling": (f"mkdir c; tar -xf {SOURCE}/sources.tar -C c",
                  "cd c; gcc -c -O2 -w -D_GNU_SOURCE -Ilib -Iinclude lib/base/[a-f]*.c "
                  "$(pkg-config --cflags gio-unix-2.0)", 1),
    "npm ci": (f"mkdir app; cp {SOURCE}/package*.json app",
               f"cd app; {NPM} ci --offline --ignore-scripts --no-audit --no-fund", 1),
}


def count_requests():
    rows = [line.split() for line in open("/proc/interrupts") if "-requests." in line]
    return sum(int(word) for row in rows for word in row[1:] if word.isdigit())


def run(script, place):
    result = subprocess.run(["sh", "-c", script], cwd=place, capture_output=True, text=True)
    assert result.returncode == (1 if script.startswith("grep") else 0), result


def measure(script, place):
    requests, began = count_requests(), time.perf_counter()
    run(script, place)
    return time.perf_counter() - began, count_requests() - requests


def main():
    results = {place: {} for place in PLACES}
    for turn in range(int(ROUNDS)):
        for task, (before, script, times) in TASKS.items():
            if task == "npm ci" and (turn > 0 or not os.path.exists(f"{SOURCE}/npm")):
                continue
            if task == "compiling" and not os.path.exists(f"{SOURCE}/sources.tar"):
                continue
            for place in PLACES:
                run(before + "; sync" * (not before.startswith("grep")), place)
                results[place].setdefault(task, []).extend(
                    measure(script, place) for _ in range(times))
    print(json.dumps([{task: [statistics.median(column) for column in zip(*rows)]
                       for task, rows in results[place].items()} for place in PLACES]))


if __name__ == "__main__":
    main()
