"""The product as users get it, with the checkout out of sight."""

import re
import shlex
import shutil
import subprocess

import pytest

from harness import ROOT, git
from isolation import SOURCE, as_root, needs_real_root, run_script_as_root

PACKAGES = ROOT / "build/packages"
HIDE = "".join(f"mount -t tmpfs none {shlex.quote(str(path))}\n" for path in {ROOT, SOURCE})
MAIN_JOB = """
as_user bash -eo pipefail -c "$(cat <<'END'
sbx run shell -- sh -c 'uname -r >kernel; curl -s https://one.test/; curl -s https://two.test/'
test "$(cat kernel)" != "$(uname -r)"
echo; sbx wrap -- echo wrapped
cc ../run.c -o ../run $(pkg-config --cflags --libs libsandbox)
../run echo from-c
python3 ../run.py echo from-python
sbx rm -f --all >&2
END
)"
"""


@pytest.fixture
def outside(home, web, packages):
    """Yields what runs a script in a mount namespace of its own."""
    home.own_store(shares_host_cache=False)
    shutil.copytree(ROOT / "build/test-store/hosts", home.store / "hosts")
    for name in ("run.c", "run.py"):
        shutil.copy(ROOT / "examples" / name, home.folder)
    web.serve(home)
    home.sbx("policy", "init", "locked-down")
    home.sbx("policy", "allow", "network", "one.test")

    return lambda script: run_script_as_root(script, home.workspace, home.env)


def check_main_job(output):
    assert output.startswith("hello from one.testBlocked by network policy: two.test")
    assert output.split()[-3:] == ["wrapped", "from-c", "from-python"]


def install_packages(home):
    shutil.copytree(PACKAGES, home.folder / "packages")
    return HIDE + """
for top in usr etc var; do
    mkdir ../$top.upper ../$top.work
    mount -t overlay -o lowerdir=/$top,upperdir=../$top.upper,workdir=../$top.work none /$top
done
mkdir -p /etc/apparmor.d/abi; touch /etc/apparmor.d/abi/4.0
dpkg --no-triggers --path-include='*' --install ../packages/*.deb >&2
ldconfig
"""


@pytest.mark.slow
@needs_real_root("changing a copy of the system")
def test_the_debian_packages(home, outside):
    check_main_job(outside(install_packages(home) + MAIN_JOB + """
grep -q 'libexec/libsandbox/bwrap' /etc/apparmor.d/libsandbox-bwrap
cmp /usr/bin/bwrap /usr/libexec/libsandbox/bwrap
for page in '1 sbx' '3 libsandbox'; do
    MANWIDTH=120 man --warnings $page >>../pages 2>>../warnings
done
ls /usr/share/{zsh/vendor-completions/_sbx,fish/vendor_completions.d/sbx.fish} >&2
bash -c '. /usr/share/bash-completion/bash_completion; __load_completion sbx; complete -p sbx' >&2
dpkg --no-triggers --purge sbx python3-libsandbox libsandbox-dev libsandbox-vm libsandbox0 >&2
test -z "$(find ../{usr,etc}.upper ! -type d -path '*sandbox*')"
"""))
    pages = (home.folder / "pages").read_text()
    assert (home.folder / "warnings").read_text() == ""
    for words in ("sbx snapshot [OPTIONS] VERB", "--allow-network HOSTS", "sbx_sandbox_create("):
        assert words in pages


@pytest.mark.slow
@needs_real_root("changing a copy of the system")
def test_wrap_and_the_library_need_no_qemu(home, outside):
    for package in PACKAGES.glob("*.deb"):
        needs = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
        assert bool(re.search("qemu|libvirt|mmdebstrap|-vm", needs)) == ("-vm_" in package.name)
    wrapped, refusal, row = outside(install_packages(home) + """
dpkg --no-triggers --purge libsandbox-vm >&2
rm /usr/bin/qemu-* /usr/lib/*/libvirt.so*
as_user sbx wrap -- echo wrapped
! as_user sbx create shell 2>&1
as_user sbx diagnose | grep -A1 ^warn | xargs
""").splitlines()
    assert wrapped == "wrapped" and "install the package libsandbox-vm" in refusal
    assert row.startswith("warn VM") and row.endswith("apt-get install libsandbox-vm")


def test_the_packages_depend_on_all_that_set_up_installs():
    control = set(re.findall(r"[\w.+-]+", (ROOT / "debian/control").read_text()))
    groups = re.findall(r"^(?:build|run\S*): (.*)", (ROOT / "tools/packages").read_text(), re.M)
    assert set(re.split(r"[ |]", " ".join(groups))) - control == {"gcc", "libc6-dev"}


@pytest.mark.vm
def test_a_clone_installed_to_a_prefix_and_the_wheel(home, outside):
    # What is not committed yet counts too.
    origin = home.folder / "origin"
    for name in as_root(git, SOURCE, "ls-files", "-zco", "--exclude-standard").split("\0")[:-1]:
        if (ROOT / name).exists():
            (origin / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, origin / name)
    for arguments in (("init", "-q"), ("add", "."), ("commit", "-qm", "all")):
        git(origin, *arguments)
    shutil.copy(*PACKAGES.glob("*.whl"), home.folder)
    prefix = home.folder / "prefix"
    check_main_job(outside(HIDE + f"""
as_user git clone -q file://{origin} ../clone
(cd ../clone
 meson setup build --prefix={prefix} --libdir=lib -Dtests=false -Dexamples=false --buildtype=plain
 meson install -C build) >&2
rm -rf ../clone ../origin
export PATH={prefix}/bin:$PATH PKG_CONFIG_PATH={prefix}/lib/pkgconfig
export PYTHONPATH=$(echo {prefix}/lib/python3*/site-packages)
""" + MAIN_JOB))
    assert outside(HIDE + f"""
python3 -m venv ../venv
../venv/bin/pip install --quiet --no-index ../*.whl
test -e ../venv/lib/*/site-packages/libsandbox/py.typed
../venv/bin/python -c 'import libsandbox.aio, libsandbox.ray'
! ../venv/bin/python ../run.py true 2>../complaint
grep -q 'SBX_LIBRARY can name it' ../complaint
SBX_LIBRARY={prefix}/lib/libsandbox.so.0 as_user ../venv/bin/python ../run.py uname -r
""") == (home.workspace / "kernel").read_text()
