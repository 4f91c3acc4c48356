"""Hosts that are laid out as Fedora, Arch and openSUSE are, in a copy of this one."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, diagnose, write_files
from isolation import IS_PC, needs_real_root, on_a_copy_of_the_host
from oci import BUSYBOX, Image, script, shelved, tar
from servers import http_server

pytestmark = pytest.mark.skipif(not IS_PC, reason="it names x86-64's packages")
DEBIANS = "/usr/lib/x86_64-linux-gnu"
RELEASES = {"fedora": "ID=fedora", "arch": "ID=endeavouros\nID_LIKE=arch",
            "suse": 'ID="opensuse-tumbleweed"\nID_LIKE="opensuse suse"', "other": "ID=nixos"}
LIBRARIES = {"fedora": "/usr/lib64", "arch": "/usr/lib", "suse": "/usr/lib64"}
# The bundle, and then the links to it.
BUNDLES = {
    "fedora": ["/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"],
    "arch": ["/etc/ca-certificates/extracted/tls-ca-bundle.pem",
             "/etc/ssl/certs/ca-certificates.crt"],
    "suse": ["/var/lib/ca-certificates/ca-bundle.pem", "/etc/ssl/ca-bundle.pem"],
}


def name_release(distribution):
    return f"rm /etc/os-release; echo '{RELEASES[distribution]}' >/etc/os-release\n"


def lay_out(home, distribution, certificate):
    """Returns the script. QEMU is as if built from source, and npm is nvm's."""
    bundle, *links = BUNDLES[distribution]
    old, new = f"{DEBIANS}/libvirt/", f"{LIBRARIES[distribution]}/libvirt/"
    node = home.user / ".nvm/versions/node/v22.11.0/bin"
    write_files(home.user, {".nvm/versions/node/v8.17.0/bin/npm": "#!/bin/false"})
    (home.user / ".nvm/versions/node/v8.17.0/bin/npm").chmod(0o755)
    node.mkdir(parents=True)
    shutil.copy(shutil.which("node"), node)
    (node / "npm").symlink_to(Path(shutil.which("npm")).resolve())
    return name_release(distribution) + f"""
        mv {old} {new}
        mv {DEBIANS}/libcurl-{{gnutls,hidden}}.so.4
        # Debian's libvirt has the folder of its drivers, and Debian's name for libcurl, built in.
        sed -i 's|{old}|{new.ljust(len(old), "/")}|g; s|libcurl-gnutls|libcurl-hidden|' \\
            $(readlink -f {DEBIANS}/libvirt.so.0)
        mkdir -p /usr/local/share/qemu /usr/local/lib/x86_64-linux-gnu
        ln -s {DEBIANS}/qemu /usr/local/lib/x86_64-linux-gnu
        mv /usr/bin/qemu-system-x86_64 /usr/local/bin
        cp -rL /usr/share/qemu/. /usr/local/share/qemu; rm /usr/share/qemu/qboot.rom || true
        rm /usr/bin/{{apt-get,mmdebstrap}}
        rm -f /usr/{{,local/}}bin/{{node,npm}}
        rm -r /etc/ssl/certs; install -D -m 644 {certificate} {bundle}
        for link in {" ".join(links)}; do mkdir -p $(dirname $link); ln -s {bundle} $link; done
        cd work
    """


def serve_codex(request):
    package = gzip.compress(
        tar({"package/vendor/x86_64-unknown-linux-musl/bin/codex": script("echo codex")}))
    address = f"http://{request.headers['Host']}/codex.tgz"
    versions = {version: {"name": "@openai/codex", "version": version, "dist": {"tarball": address}}
                for version in ("1.2.3", "1.2.3-linux-x64")}
    request.answer(package if request.path.endswith(".tgz") else {
        "name": "@openai/codex", "dist-tags": {"latest": "1.2.3"}, "versions": versions})


@pytest.mark.vm
@needs_real_root("changing a copy of the system")
@pytest.mark.parametrize("distribution", BUNDLES)
def test_everything_is_found_where_the_distribution_keeps_it(home, web, distribution):
    home.own_store(shares_host_cache=False)
    home.env["SBX_VM_ACCEL"] = "tcg"
    # Only the system's bundle trusts the servers, and this further file must not displace it.
    other = home.folder / "other.crt"
    other.write_bytes(next(Path("/usr/share/ca-certificates/mozilla").iterdir()).read_bytes())
    home.sbx("settings", "set", "network.ca_file", other)
    home.sbx("settings", "set", "network.connect_to", ",".join(web.routes()))
    with shelved(Image(BUSYBOX), tls=web) as shelf, http_server(serve_codex) as port:
        write_files(home.user, {".npmrc": f"registry=http://127.0.0.1:{port}/\n"})
        said = on_a_copy_of_the_host(home, lay_out(home, distribution, web.certificate) + f"""
            sbx() {{ as_user {home.program[0]} "$@"; }}
            sbx diagnose --json >../rows || {{ cat ../rows; false; }}
            sbx run --rm -t localhost:{shelf.port}/tools:1 shell -- sh -c 'echo booted'
            sbx prepare codex; sbx agents --json >../agents
            sbx wrap --allow-network one.test -- curl -sS https://one.test/
            sbx wrap -- cat {BUNDLES[distribution][-1]} >../bundle""")
    assert said == "booted\nhello from one.test"
    rows = {row["name"]: row["message"] for row in json.loads((home.folder / "rows").read_text())}
    assert rows["libvirt driver"].startswith(LIBRARIES[distribution] + "/libvirt/")
    assert rows["firmware"] == "/usr/local/share/qemu/qboot.rom" and "v22" in rows["npm"]
    assert rows["CA bundle"] == BUNDLES[distribution][0] and "one boots" in rows["VM"]
    assert '"1.2.3"' in (home.folder / "agents").read_text()
    # A tool that reads no variable finds the proxy's authority too.
    assert (home.path / "ca/ca.crt").read_text() in (home.folder / "bundle").read_text()


@pytest.mark.parametrize("distribution, advice", [
    ("fedora", "sudo dnf install qemu-system-x86-core"),
    ("arch", "sudo pacman -S --needed qemu-system-x86"), ("suse", "sudo zypper install qemu-x86"),
    ("other", "install what Debian calls qemu-system-x86")])
def test_advice_names_the_distributions_package(home, own_etc, mount, distribution, advice):
    subprocess.run(["sh", "-ec", name_release(distribution)], check=True)
    mount("--bind", "/dev/null", "/usr/bin/qemu-system-x86_64")
    assert advice in home.refusal("create", "shell")
    assert re.search(f"fix: (# )?{advice}\n", home.attempt("diagnose").stdout)


def test_a_host_without_a_ca_bundle_is_told_so_once_it_needs_one(home, own_etc):
    shutil.rmtree("/etc/ssl/certs")
    assert home.wrap("true").stderr == ""
    said = home.wrap("true", "--allow-network", "one.test").stderr
    assert "no CA bundle" in said and "apt-get install ca-certificates" in said


@pytest.mark.parametrize("distribution, query, wanted", [
    ("fedora", "rpm", "sudo dnf install glib2-static qemu-img"),
    ("arch", "pacman", "sudo pacman -S --needed qemu-img"),
    ("suse", "rpm", "sudo zypper install qemu-img")])
def test_set_up_names_the_missing_packages_and_goes_on_once_they_are_there(
    home, own_etc, distribution, query, wanted
):
    subprocess.run(["sh", "-ec", name_release(distribution)], check=True)
    write_files(home.folder, {"lacking": "qemu-img\nglib2-static\n", f"bin/{query}": (
        '#!/bin/bash\necho "${@: -1}" >>asked; ! grep -qxF "${@: -1}" lacking')})
    (home.folder / "bin" / query).chmod(0o755)
    options = dict(cwd=home.folder, env=home.env | {"PATH": f"{home.folder}/bin:/usr/bin"},
                   capture_output=True, text=True)
    result = subprocess.run([ROOT / "tools/start", "version"], **options)
    assert result.returncode == 1 and result.stderr.strip().endswith(wanted)
    assert not {"mmdebstrap", "-"} & set((home.folder / "asked").read_text().split())
    (home.folder / "lacking").write_text("")
    set_up = f"set -euo pipefail; . {ROOT}/tools/setup.sh; install_packages build run"
    assert subprocess.run(["bash", "-c", set_up], **options).returncode == 0


def test_every_package_that_is_needed_has_its_other_names():
    rows = [line.split() for line in (ROOT / "lib/data/packages.txt").read_text().splitlines()
            if line and not line.startswith("#")]
    assert {len(row) for row in rows} == {4}
    groups = re.findall(r"^(?:build|run\S*): (.*)", (ROOT / "tools/packages").read_text(), re.M)
    needed = {choice.split("|")[0] for choice in " ".join(groups).split()}
    for source in (ROOT / "lib").rglob("*.c"):
        needed |= set(re.findall(r'(?:new_tool|find_program)\("[^"]+", "([^"]+)"',
                                 source.read_text()))
    assert "qemu-utils" in needed and needed <= {row[0] for row in rows}


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize("variable, folder, npm", [
    ("NVM_DIR", ".nvm", "versions/node/v{}/bin/npm"),
    ("NVM_DIR", ".config/nvm", "versions/node/v{}/bin/npm"),
    ("FNM_DIR", ".local/share/fnm", "node-versions/v{}/installation/bin/npm"),
    ("VOLTA_HOME", ".volta", "tools/image/node/{}/bin/npm"),
    ("MISE_DATA_DIR", ".local/share/mise", "installs/node/{}/bin/npm"),
    ("ASDF_DATA_DIR", ".asdf", "installs/nodejs/{}/bin/npm")])
def test_a_managers_newest_npm_is_found_and_a_sandbox_cannot_plant_a_newer(
    home, mount, variable, folder, npm, is_moved
):
    for system in Path("/usr/bin/npm"), Path("/usr/local/bin/npm"):
        if system.exists():
            mount("--bind", "/dev/null", system)
    # This spares diagnose the boot of a VM.
    mount("-t", "tmpfs", "tmpfs", "/dev/net")
    manager = home.user / folder
    if is_moved:
        manager = home.folder / "link/manager"
        manager.parent.symlink_to(home.user / "elsewhere")
        home.env[variable] = str(manager)
    for version in "8.17.0", "22.11.0":
        write_files(manager.resolve(), {npm.format(version): ""})
        (manager / npm.format(version)).chmod(0o755)
    planted = manager / npm.format("99.0.0")
    home.wrapped(f"install -D /bin/true {planted}; echo fine >{manager}/file",
                 "--allow-write", home.user)
    assert (manager / "file").exists() and not planted.exists()
    assert diagnose(home)["npm"]["message"] == str(manager / npm.format("22.11.0"))


def test_wrap_works_where_systemd_resolved_owns_resolv_conf(routed, own_etc):
    Path("/etc/resolv.conf").unlink()
    Path("/etc/resolv.conf").symlink_to("../run/systemd/resolve/stub-resolv.conf")
    fetch = "curl -sS --noproxy '*' https://one.test/"
    assert routed.wrapped(fetch, "--allow-network", "one.test") == "hello from one.test"
