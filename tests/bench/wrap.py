"""`sbx wrap -- true` beside `srt -c true`. Run it through tools/bench."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SBX = [ROOT / "build/cli/sbx", "wrap", "--", "true"]
SRT = [ROOT / "build/peers/node_modules/.bin/srt", "-c", "true"]
ROUNDS = 30
TARGET = 0.1
HIDING = {"permissions": {"deny": ["Read(//**/.env)"]}}


def milliseconds(command, folder, env):
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - began) * 1000


def compare(title, folder, env, *flags):
    """The two take turns, so that both meet the same noise. The first turn warms the caches."""
    ways = ([*SBX[:2], *flags, *SBX[2:]], SRT)
    turns = [[milliseconds(each, folder, env) for each in ways] for _ in range(ROUNDS + 1)]
    ours, theirs = map(statistics.median, zip(*turns[1:]))
    print(f"{title:<32} sbx {ours:6.1f} ms   srt {theirs:6.1f} ms   ratio {ours / theirs:.3f}")
    return ours / theirs


def fill(folder, folders, files):
    for number in range(folders):
        inner = folder / f"part{number % 50}" / f"folder{number}"
        inner.mkdir(parents=True)
        for name in range(files):
            (inner / f"file{name}").touch()


def main():
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        home, project = Path(scratch, "home"), Path(scratch, "project")
        home.mkdir()
        env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(home)}
        subprocess.run(["git", "init", "-q", project], env=env, check=True)
        ratios = [compare("a new repository", project, env)]
        fill(project, 20000, 10)
        ratios.append(compare("200,000 files in 20,000 folders", project, env))
        (project / ".claude").mkdir()
        (project / ".claude/settings.json").write_text(json.dumps(HIDING))
        ratios.append(compare("the same under Read(//**/.env)", project, env, "--claude-settings"))
    print(f"the target is {TARGET}: {'met' if max(ratios) <= TARGET else 'MISSED'}")
    return max(ratios) > TARGET


if __name__ == "__main__":
    sys.exit(main())
