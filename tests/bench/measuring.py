"""Times things side by side, and keeps count of the aims that were missed."""

import statistics
import time

from harness import ROOT, Home

STORE = ROOT / "build/bench-store"
missed = []


def new_home(folder):
    home = Home(folder)
    home.env |= {"SBX_STORE": str(STORE), "SBX_SANDBOX_MEMORY": "1g"}
    return home


def report(what, ours, yardstick, unit, most=None, least=None):
    ratio = ours / yardstick
    met = (most is None or ratio <= most) and (least is None or ratio >= least)
    target = f"at most {most}" if most else f"at least {least}"
    verdict = f"  {target}: {'met' if met else 'MISSED'}" if most or least else ""
    print(f"{what:<44} {ours:8.3f} {yardstick:8.3f} {unit:<5} ratio {ratio:6.2f}{verdict}",
          flush=True)
    if not met:
        missed.append(what)


def seconds(action, *args, **options):
    began = time.perf_counter()
    action(*args, **options)
    return time.perf_counter() - began


def in_turns(*ways, rounds=5):
    """Each way returns its time. They take turns, so that all meet the same noise."""
    return [statistics.median(times) for times in zip(*[[way() for way in ways]
                                                        for _ in range(rounds)])]
