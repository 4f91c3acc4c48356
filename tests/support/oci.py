"""Images and kits that tests make, and registries to serve them."""

import gzip
import hashlib
import io
import json
import os
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

from isolation import ARCHITECTURE
from servers import free_port, http_server, start

MEDIA = "application/vnd.oci.image."
NAME = "org.opencontainers.image.ref.name"
KIT = "vnd.docker.sandbox.kit."
TYPES = "com.docker.sandbox/"
BUSYBOX = {
    "bin/busybox": dict(data=Path("/bin/busybox").read_bytes(), mode=0o755),
    **{f"bin/{name}": dict(type=tarfile.SYMTYPE, linkname="busybox") for name in ("sh", "cat")},
}


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def tar(files):
    """A value is text, bytes, None for a folder, or TarInfo's fields and `data`."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name, value in files.items():
            fields = dict(type=tarfile.DIRTYPE, mode=0o755) if value is None else value
            fields = dict(fields) if isinstance(fields, dict) else {"data": fields}
            data = fields.pop("data", b"")
            data = data.encode() if isinstance(data, str) else data
            entry = tarfile.TarInfo(name)
            for field, setting in (fields | {"size": len(data)}).items():
                setattr(entry, field, setting)
            archive.addfile(entry, io.BytesIO(data))
    return stream.getvalue()


def script(text):
    return dict(data=f"#!/bin/sh\n{text}\n", mode=0o755)


def stored(home, name):
    """The manifest and the config of an image in the home's store."""
    def read(descriptor):
        return json.loads(
            (home.store / "blobs" / descriptor["digest"].replace(":", "/")).read_text()
        )

    manifest = read(
        next(row for row in home.json("template", "ls") if row["name"].startswith(name))
    )
    return manifest, read(manifest["config"])


class Image:
    """`base` is what stored() returns. Its layers are named, and not included."""

    def __init__(self, *layers, config=(), annotations=None, base=None, compress="gzip",
                 architecture=ARCHITECTURE):
        self.blobs = {}
        listed = list(base[0]["layers"]) if base else []
        diff_ids = list(base[1]["rootfs"]["diff_ids"]) if base else []
        for plain in map(tar, layers):
            packed = (gzip.compress(plain, 1) if compress == "gzip" else plain if not compress
                      else subprocess.check_output([compress], input=plain))
            listed.append(self.add(packed, "layer.v1.tar" + f"+{compress}" * bool(compress)))
            diff_ids.append(digest(plain))
        self.layers = [layer["digest"] for layer in listed]
        self.config = self.add(
            {"os": "linux", "architecture": architecture,
             "config": (base[1]["config"] if base else {}) | dict(config),
             "rootfs": {"type": "layers", "diff_ids": diff_ids}}, "config.v1+json")
        self.descriptor = self.add(
            {"schemaVersion": 2, "mediaType": MEDIA + "manifest.v1+json", "config": self.config,
             "layers": listed, "annotations": annotations or {}}, "manifest.v1+json",
        ) | {"platform": {"os": "linux", "architecture": architecture}}
        self.digest = self.descriptor["digest"]

    def add(self, content, kind):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.blobs[digest(data)] = data
        return {"mediaType": MEDIA + kind, "digest": digest(data), "size": len(data)}

    def beside(self, other):
        """Becomes an index of both."""
        self.blobs |= other.blobs
        self.descriptor = self.add(
            {"schemaVersion": 2, "mediaType": MEDIA + "index.v1+json",
             "manifests": [other.descriptor, self.descriptor]}, "index.v1+json")
        return self

    def write(self, path):
        """An OCI layout in a tar file, with the tag "1"."""
        entry = self.descriptor | {"annotations": {NAME: "1"}}
        files = {f"blobs/{name.replace(':', '/')}": data for name, data in self.blobs.items()}
        files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [entry]})
        path.write_bytes(tar(files | {"oci-layout": '{"imageLayoutVersion": "1.0.0"}'}))
        return path

    def load(self, home, name):
        home.sbx("template", "load", self.write(home.folder / "image.tar"), "--tag", name)
        return name


def ask(kind, optional=False, **config):
    """A kit's request."""
    entry = {"type": kind if "/" in kind else TYPES + kind}
    return entry | ({"optional": True} if optional else {}) | ({"config": config} if config else {})


def group(*members, optional=True):
    return {"group": {"optional": optional, "capabilities": list(members)}}


def describe(*capabilities, kind="mixin", **fields):
    return {"schemaVersion": "3", "kind": kind, "capabilities": list(capabilities)} | fields


def write_kit(home, name, *capabilities, **fields):
    """A kit that is its descriptor alone. Returns its path."""
    path = home.folder / "kits" / name / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(describe(*capabilities, **fields), indent=2))
    return str(path.parent)


def load_kit(home, name, *capabilities, files=(), config=(), **fields):
    """A kit as another builder would make it. A workload stands on the default image."""
    descriptor = json.dumps(describe(*capabilities, **fields))
    source = {f"usr/share/sandbox/kit/{name.split(':')[0]}/kit.yaml": descriptor}
    base = stored(home, "libsandbox/default:") if fields.get("kind") == "workload" else None
    annotations = {KIT + "descriptor": descriptor, KIT + "schema-version": "3"}
    image = Image(source | dict(files), config=config, annotations=annotations, base=base)
    return image.load(home, f"localhost/{name}")


def skopeo(home, *args, policy=None):
    trust = ["--policy", policy] if policy else ["--insecure-policy"]
    # skopeo gives the files of an archive to root as it unpacks them.
    unpacks = any(str(word).startswith("oci-archive:") for word in args)
    command = [*["unshare", "--map-root-user"] * unpacks, "skopeo", *trust, *args]
    return subprocess.run(command, capture_output=True, text=True,
                          env={"PATH": os.defpath, "HOME": str(home.user)})


@contextmanager
def registry(folder, **settings):
    """Debian's docker-registry. Yields its address."""
    port = free_port()
    address = f"127.0.0.1:{port}"
    settings["http"] = {"addr": address} | settings.get("http", {})
    storage = {"filesystem": {"rootdirectory": str(folder / "registry")}}
    (folder / "registry.yml").write_text(
        json.dumps({"version": 0.1, "storage": storage} | settings)
    )
    command = ["docker-registry", "serve", folder / "registry.yml"]
    with start(command, port, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield address
        finally:
            process.terminate()


class Shelf:
    """A registry with one image, under any name. A test may set `meddle` to answer in its place."""

    def __init__(self, image):
        self.image, self.requests = image, []
        self.meddle = lambda request, data: False

    def __call__(self, request):
        self.requests.append(request.path)
        name = request.path.split("?")[0].rsplit("/", 1)[1]
        is_tag = "/manifests/" in request.path and ":" not in name
        data = self.image.blobs.get(self.image.descriptor["digest"] if is_tag else name)
        if not self.meddle(request, data):
            request.answer(data or b"", 200 if data else 404)


@contextmanager
def shelved(image, **options):
    shelf = Shelf(image)
    with http_server(shelf, **options) as shelf.port:
        shelf.address = f"127.0.0.1:{shelf.port}"
        shelf.name = f"{shelf.address}/team/tools:1"
        yield shelf
