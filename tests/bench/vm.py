"""A VM's start, exec, snapshots, memory and transfers, each beside its yardstick.

Run it through tools/bench. PARTS, if set, names the parts to run.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ROOT, family
from measuring import STORE, in_turns, missed, new_home, report, seconds
from servers import Nginx

SRT = [ROOT / "build/peers/node_modules/.bin/srt", "-c", "true"]
GB = 1_000_000_000


class Baseline:
    """Plain QEMU, to the first line of a busybox initramfs."""

    def __init__(self, home):
        root = home.folder / "initramfs"
        root.mkdir()
        (root / "busybox").write_bytes(Path("/bin/busybox").read_bytes())
        (root / "init").write_text("#!/busybox sh\necho first-line\n/busybox sleep 600\n")
        for name in ("busybox", "init"):
            (root / name).chmod(0o755)
        subprocess.run("ls | cpio --quiet -o -H newc >../initrd", shell=True, cwd=root, check=True)
        box = home.create("probe")
        accel = (box.folder / "logs/supervisor.log").read_text().split("under ")[1][:3]
        home.sbx("rm", "probe")
        (kernel,) = STORE.glob("kernels/*/vmlinuz")
        self.command = ["qemu-system-x86_64", "-machine", "q35", "-accel", accel, "-m", "1024",
                        "-nographic", "-kernel", kernel, "-initrd", home.folder / "initrd",
                        "-append", "console=ttyS0 quiet"]

    def __call__(self):
        began = time.perf_counter()
        with subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL) as qemu:
            assert any(b"first-line" in line for line in qemu.stdout)
            taken = time.perf_counter() - began
            qemu.kill()
        return taken


def starts(home, baseline):
    def run(**env):
        return seconds(home.sbx, "run", "--rm", "shell", "--", "true", env=env)

    def pooled():
        home.sbx("pool", "start")
        time.sleep(1)
        taken = run()
        home.sbx("pool", "stop")
        return taken

    plain, cold, warm, large = in_turns(
        baseline, run, pooled, lambda: run(SBX_SANDBOX_MEMORY="auto", SBX_SANDBOX_CPUS="auto"))
    report("run --rm; the baseline", cold, plain, "s", 0.8)
    report("run --rm from a pool; the baseline", warm, plain, "s", 0.3)
    report("the default size; 1 CPU and 1 GiB", large, cold, "s", 1.2)


def commands(home, baseline):
    home.create("box", ".")
    ours, theirs = in_turns(
        lambda: seconds(home.sbx, "exec", "box", "true"),
        lambda: seconds(subprocess.run, SRT, check=True, cwd=home.workspace,
                        stdin=subprocess.DEVNULL, env=home.env | {"PATH": os.environ["PATH"]}),
        rounds=21)
    report("exec; srt", ours, theirs, "s", 0.2)


def snapshots(home, baseline):
    box = home.create("box")

    def save(size):
        box.sh(f"rm -f ~/data; head -c {size} /dev/zero >~/data; sync")
        return seconds(home.sbx, "snapshot", "save", "box")

    plain, small, large = in_turns(baseline, lambda: save(GB // 100), lambda: save(GB), rounds=3)
    report("snapshot save of 1 GB; the baseline", large, plain, "s", 0.25)
    report("snapshot save of 1 GB; of 10 MB", large, small, "s", 2)


def listing(home, baseline):
    crowded = new_home(Path(tempfile.mkdtemp(dir=home.folder)))
    home.create("box", ".", "--no-start")
    crowded.create("box", ".", "--no-start")
    for number in range(199):
        crowded.sbx("fork", "box", f"box{number}")
    few, many = in_turns(*(lambda each=each: seconds(each.sbx, "ls") for each in (home, crowded)),
                         rounds=21)
    print(f"ls of one sandbox takes {few:.3f} s")
    report("ls of 200; 50 ms", many, 0.05, "s", 1)


def read_mb(pid, file, field):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def idling(home, baseline):
    box = home.create("box", ".")
    box.sh("true")
    time.sleep(30)
    supervisor = box.inspect()["pid"]
    sizes = {pid: read_mb(pid, "smaps_rollup", "Pss:") for pid in family(supervisor)}
    report("an idle supervisor's PSS; 20 MB", sizes[supervisor], 20, "MB", 1)
    report("an idle VM's PSS; 350 MB", sum(sizes.values()), 350, "MB", 1)


def stream(home, *args, **options):
    """Its speed in MB/s, and the most memory that the CLI has had."""
    peak, began = 0, time.perf_counter()
    with home.popen(*args, stdout=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            try:
                peak = read_mb(process.pid, "status", "VmHWM:")
            except StopIteration:
                pass
            time.sleep(0.05)
        assert process.returncode == 0, process.stderr.read()
    return GB / 1e6 / (time.perf_counter() - began), peak


def transfers(home, baseline):
    web = Nginx(home.folder / "web")
    try:
        with (web.root / "large").open("wb") as file:
            file.truncate(GB)
        web.serve(home)
        box = home.create("box", "--allow-network", "one.test")
        network, _ = stream(home, "exec", "box", "curl", "-fso", "/dev/null", "one.test/large")
        for what, args in (("cp in", ("cp", web.root / "large", "box:/tmp/large")),
                           ("cp out", ("cp", "box:/tmp/large", home.folder / "large")),
                           ("exec output", ("exec", "box", "head", "-c", str(GB), "/dev/zero"))):
            speed, peak = stream(home, *args)
            peak += read_mb(box.inspect()["pid"], "status", "VmHWM:")
            report(f"{what} of 1 GB; a download", speed, network, "MB/s", least=0.5)
            report("  peak of sbx and the supervisor; 50 MB", peak, 50, "MB", 1)
    finally:
        web.stop()


def main():
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        home = new_home(Path(scratch))
        baseline = Baseline(home)
        for part in (starts, commands, snapshots, listing, idling, transfers):
            try:
                if part.__name__ in os.environ.get("PARTS", part.__name__):
                    part(home, baseline)
            finally:
                home.clean()
    return len(missed) > 0


if __name__ == "__main__":
    sys.exit(main())
