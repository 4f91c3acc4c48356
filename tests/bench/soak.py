"""Load that must leave memory and descriptors flat, and configuration that must cost in proportion.

Run it through tools/soak.
"""

import os
import sys
import tempfile
from pathlib import Path

import libsandbox
from harness import ROOT, STORE, Home, alive, family, process_table, read_status, until
from measuring import in_turns, missed, report, seconds
from oci import ask, write_kit
from servers import Nginx

SLACK_KIB = 1024
SLACK_DESCRIPTORS = 4
PROCESS = ("--isolation", "process")


def footprint(pid):
    return read_status(pid, "RssAnon"), len(os.listdir(f"/proc/{pid}/fd"))


def hold(what, total, step, watched):
    """Calls step(a tenth of `total`) ten times, and compares the first with the last."""
    step(total // 10)
    before = {name: footprint(pid) for name, pid in watched.items()}
    taken = seconds(lambda: [step(total // 10) for _ in range(9)])
    print(f"{total} {what}: {total * 0.9 / taken:.1f} a second")
    for name, pid in watched.items():
        (old_kib, old_fds), (kib, fds) = before[name], footprint(pid)
        is_flat = kib <= old_kib + SLACK_KIB and fds <= old_fds + SLACK_DESCRIPTORS
        print(f"  {name:<16} {old_kib:6} to {kib:6} KiB, {old_fds:3} to {fds:3} descriptors: "
              f"{'flat' if is_flat else 'GROWS'}", flush=True)
        if not is_flat:
            missed.append(what)


def execs(home):
    def step(count):
        for number in range(count):
            with sandbox.spawn(["true"], terminal=(24, 80) if number % 4 == 0 else None) as process:
                assert process.wait() == 0

    box = home.create("box", ".")
    with libsandbox.Client(home.path, STORE).open("box") as sandbox:
        hold("execs in a VM", 5000, step, {"the caller": os.getpid()} | {
            name: box.pid_of(name) for name in ("sbx-supervisor", "sbx-vmm", "sbx-fs")})


def fetch(box, count, *flags):
    """Over ten connections, with a secret put in."""
    statuses = box.sh(f"""for _ in $(seq 10); do
        curl -s {' '.join(flags)} -H "Authorization: $TOKEN" -w '%{{http_code}}\\n' -o /dev/null \\
            'https://one.test/?[1-{count // 10}]'
    done""", patience=600)
    assert statuses.split() == ["200"] * count


def create_with_secrets(home, name, count, *flags):
    box = home.create(name, *PROCESS, "--allow-network", "one.test", *flags)
    for number in range(count):
        home.sbx("secret", "set-custom", "--sandbox", name, "--env", f"TOKEN{number or ''}",
                 "--host", "one.test", input=f"dummy-secret-{number}-of-{name}")
    return box


def requests(home):
    def step(count):
        fetch(box, count // 2, "--http1.1")
        fetch(box, count // 2, "--http2")

    box = create_with_secrets(home, "box", 1)
    hold("requests with a secret", 100_000, step, {"sbx-supervisor": box.inspect()["pid"]})


def cycles(home):
    def step(count):
        for _ in range(count):
            with client.create("shell", home.workspace, memory="512m", cpus=1) as sandbox:
                sandbox.run(["true"], check=True)
                processes = family(sandbox.inspect()["pid"])
                sandbox.remove()
            until(lambda: not alive(processes), "its processes have gone")

    client, before = libsandbox.Client(home.path, STORE), set(process_table())
    hold("VMs made, used and removed", 50, step, {"the caller": os.getpid()})
    assert home.leftovers() == [] and set(process_table()) <= before


def tenfold(what, usual, prepare):
    """prepare(count) returns what to time."""
    actions = [prepare(usual), prepare(10 * usual)]
    few, many = in_turns(*(lambda action=action: seconds(action) for action in actions), rounds=3)
    report(f"{10 * usual} {what}; {usual}", many, few, "s", 12)


def scale(home):
    def with_rules(count):
        rules = ",".join(f"*.host{number}.test:443" for number in range(count))
        box = create_with_secrets(home, f"rules{count}", 1, "--deny-network", rules)
        return lambda: fetch(box, 2000)

    def with_secrets(count):
        box = create_with_secrets(home, f"secrets{count}", count)
        return lambda: fetch(box, 2000)

    def launch(*flags):
        return lambda: home.sbx("run", "--rm", "shell", ".", *flags, "--", "true")

    def with_kits(count):
        kits = [write_kit(home, f"kit{n}", ask("lifecycle@1", files=[{"path": f"/opt/{n}"}]),
                          ask("network-policy@1", runtime={"allow": [f"host{n}.test"]}))
                for n in range(count)]
        return launch("--accept-grants", *(f"--kit={kit}" for kit in kits))

    def with_mounts(count):
        folders = [home.folder / f"shared{number}" for number in range(count)]
        for folder in folders:
            folder.mkdir(exist_ok=True)
        return launch(*folders)

    tenfold("rules, for 2,000 requests", 200, with_rules)
    tenfold("secrets, for 2,000 requests", 5, with_secrets)
    tenfold("kits, for a VM's start", 5, with_kits)
    tenfold("mounts, for a VM's start", 5, with_mounts)


def main():
    parts = {part.__name__: part for part in (execs, requests, cycles, scale)}
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        home, web = Home(Path(scratch)), Nginx(Path(scratch, "web"))
        web.serve(home)
        try:
            for part in [parts[name] for name in sys.argv[1:] or parts]:
                part(home)
                home.clean()
        finally:
            home.clean()
            web.stop()
    return len(missed) > 0


if __name__ == "__main__":
    sys.exit(main())
