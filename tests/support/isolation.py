"""Turns a pytest worker into an ordinary user whose whole network is loopback.

A worker starts with privileges: as root, or with the capabilities of a user namespace. It forks two
helpers and then gives all of them up, so no sandbox of a test has any.

  outside  stays in the host's network, and runs the steps of tools/provide
  root     shares the worker's namespaces, and does what `as_root` is asked to do
"""

import ctypes
import fcntl
import multiprocessing
import os
import pwd
import shutil
import stat
import subprocess
import threading
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# tools/test shows the checkout at a neutral path, which no test mounts over. This is its own path.
SOURCE = Path(os.environ.get("SBX_TEST_SOURCE", ROOT))
IS_REAL_ROOT = os.getuid() == 0
UID, GID = (4242, 4242) if IS_REAL_ROOT else (os.getuid(), os.getgid())
# In a machine of tools/test-host, that user has an account, and the devices are as udev made them.
IS_MACHINE = os.environ.get("SBX_TEST_HOST") == "machine"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

FIRMWARE = "/usr/share/qemu/qboot.rom"
IS_PC = os.uname().machine == "x86_64"
ARCHITECTURE = "amd64" if IS_PC else "arm64"

IN_ACCESS = 0x1
CLONE_NEWNS = 0x00020000
CLONE_NEWNET = 0x40000000
PR_SET_DUMPABLE = 4
CAPABILITY_VERSION_3 = 0x20080522

libc = ctypes.CDLL(None, use_errno=True)
helpers = {}
provided = set()
watches = []


def needs_real_root(why):
    """For a test whose own checks need more than a user namespace gives."""
    return pytest.mark.skipif(not IS_REAL_ROOT, reason=f"{why} needs real root")


def drop_capabilities():
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    assert libc.capset(header, (ctypes.c_uint32 * 6)()) == 0


class Helper:
    """A fork of the worker, which calls the functions that it is sent."""

    def __init__(self, begin):
        self.lock = threading.Lock()
        self.pipe, theirs = multiprocessing.Pipe()
        if os.fork() > 0:
            return
        try:
            os.setsid()
            self.pipe.close()
            begin()
            while True:
                theirs.send(self.perform(*theirs.recv()))
        finally:
            os._exit(0)

    @staticmethod
    def perform(function, args, options):
        try:
            return function(*args, **options), None
        except Exception as error:
            return None, error

    def call(self, function, *args, **options):
        with self.lock:
            self.pipe.send((function, args, options))
            result, error = self.pipe.recv()
        if error:
            raise error
        return result


def as_root(function, *args, **options):
    """Calls a module's function with the privileges that the worker has given up."""
    return helpers["root"].call(function, *args, **options)


def run_as_root(*command, **options):
    """Runs a command that must succeed, and returns its output."""
    options = {"env": {"PATH": SYSTEM_PATH}, "stdin": subprocess.DEVNULL} | options
    result = as_root(subprocess.run, command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_script_as_root(script, folder, env):
    """In a mount namespace of its own. The script runs a command as the user with `as_user`."""
    become = f"setpriv --reuid={UID} --regid={GID} --clear-groups" if IS_REAL_ROOT else (
        f"unshare --map-user={UID} --map-group={GID}")
    return run_as_root(
        "unshare", "--mount", *([] if IS_REAL_ROOT else ["--map-root-user"]), "bash", "-eo",
        "pipefail", "-c", f'as_user() {{ {become} "$@"; }}\n{script}', cwd=folder,
        env=env | {"PATH": SYSTEM_PATH})


def on_a_copy_of_the_host(home, script):
    """Runs a script as root, whose changes to the system only it sees."""
    return run_script_as_root("""
        for top in usr etc var; do
            mkdir $top.upper $top.work
            mount -t overlay -o lowerdir=/$top,upperdir=$top.upper,workdir=$top.work none /$top
        done
    """ + script, home.folder, home.env)


@contextmanager
def lock_images(mode):
    """Keeps a worker from copying the tests' store while another adds an image to it."""
    folder = os.open(ROOT / "build", os.O_RDONLY)
    try:
        fcntl.flock(folder, mode)
        yield
    finally:
        os.close(folder)


def run_step(name):
    adds_image = lock_images(fcntl.LOCK_EX) if name in ("docker_image", "agents") else nullcontext()
    with adds_image, open(SOURCE / f"build/.{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return subprocess.run([SOURCE / "tools/provide", name], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def run_outside(*command):
    """Runs a tool that needs the network, with the privileges that the tests were started with."""
    return helpers["outside"].call(subprocess.run, command, text=True, stdin=subprocess.DEVNULL,
                                   stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def provide(name):
    """Runs a step of tools/provide, once in each worker."""
    if name not in provided:
        result = helpers["outside"].call(run_step, name)
        assert result.returncode == 0, f"tools/provide {name} failed:\n{result.stdout}"
        provided.add(name)


def mount(*args):
    subprocess.run(["mount", *args], check=True)


def watch_firmware(folder):
    """Each boot of a VM reads the firmware. A copy of it tells this worker's boots from others'."""
    copy = shutil.copy(FIRMWARE, folder)
    mount("--bind", copy, FIRMWARE)
    watches.append(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
    assert libc.inotify_add_watch(watches[0], os.fsencode(copy), IN_ACCESS) >= 0


def has_booted_a_vm():
    """Whether a VM has booted since the last call."""
    try:
        return any(os.read(watch, 4096) for watch in watches)
    except BlockingIOError:
        return False


def open_devices(folder):
    """A desktop gives its users these devices, and a container may keep them for root."""
    (folder / "dev").mkdir()
    mount("-t", "tmpfs", "none", folder / "dev")
    for device in map(Path, ("/dev/net/tun", "/dev/kvm")):
        if device.exists():
            os.mknod(folder / "dev" / device.name, stat.S_IFCHR, device.stat().st_rdev)
            os.chmod(folder / "dev" / device.name, 0o666)
            mount("--bind", folder / "dev" / device.name, device)


def open_way_to_source():
    """The build names the checkout's own path, which may be in a folder that only root enters."""
    for folder in [*reversed(SOURCE.parents), SOURCE]:
        if not folder.stat().st_mode & stat.S_IXOTH:
            mount("-t", "tmpfs", "-o", "mode=755", "none", folder)
            SOURCE.mkdir(parents=True, exist_ok=True)
            mount("--rbind", ROOT, SOURCE)
            return


def replace_file(folder, path, text):
    copy = folder / Path(path).name
    copy.write_text(text)
    os.chown(copy, UID, GID)
    mount("--bind", copy, path)


def enter(folder):
    """`folder` is new, and is for all that the worker's tests write."""
    helpers["outside"] = Helper(lambda: IS_REAL_ROOT or drop_capabilities())
    # Each worker has namespaces of its own, since tests mount over the host's files.
    if libc.unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make namespaces: run tests through tools/test")
    mount("--make-rprivate", "/")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    os.chown(folder, UID, GID)
    replace_file(folder, "/etc/hosts", "127.0.0.1 localhost inner.test\n")
    if IS_REAL_ROOT and not IS_MACHINE:
        accounts = [f"{user.pw_name}:x:{user.pw_uid}:{user.pw_gid}::{user.pw_dir}:{user.pw_shell}\n"
                    for user in pwd.getpwall() if user.pw_uid != UID]
        replace_file(folder, "/etc/passwd",
                     "".join(accounts) + f"ordinary:x:{UID}:{GID}::/nonexistent:/bin/sh\n")
        open_devices(folder)
        open_way_to_source()
    if IS_PC:
        watch_firmware(folder)
    helpers["root"] = Helper(helpers["outside"].pipe.close)

    if IS_REAL_ROOT:
        os.setgroups(os.getgrouplist(pwd.getpwuid(UID).pw_name, GID) if IS_MACHINE else [])
        os.setgid(GID)
        os.setuid(UID)
    drop_capabilities()
    libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    os.environ |= {"PATH": "/usr/local/bin:" + SYSTEM_PATH, "HOME": str(folder)}


def leave(folder):
    if IS_REAL_ROOT and not IS_MACHINE:
        run_as_root("umount", "--lazy", folder / "dev")
    as_root(shutil.rmtree, folder)
