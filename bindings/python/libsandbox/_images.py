"""The store's images, and the storage that outlasts sandboxes."""

import json
from typing import Any

from ._calls import Cancel, Row, blocking
from ._native import Handle, StrPath, take_text


class Images:
    """`client.images`. Rows are those of `sbx template ls --json`."""

    def __init__(self, client: Handle) -> None:
        self._client = client

    def _call(
        self, name: str, *arguments: object, timeout: float | None, cancel: Cancel | None
    ) -> Any:
        result = blocking(self._client, name, *arguments, timeout=timeout, cancel=cancel)
        return json.loads(take_text(result))

    def pull(
        self, reference: str, *, timeout: float | None = None, cancel: Cancel | None = None
    ) -> Row:
        """Fetches an image, or refreshes a built-in one and its kernel."""
        return dict(self._call("sbx_images_pull", reference, timeout=timeout, cancel=cancel))

    def push(
        self, image: str, destination: str, *, timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> Row:
        """The row's "reference" pulls it by digest."""
        return dict(
            self._call("sbx_images_push", image, destination, timeout=timeout, cancel=cancel)
        )

    def load(
        self, path: StrPath, name: str | None = None, *, timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> list[Row]:
        """Takes in an OCI layout, or a file of `docker save`."""
        return list(self._call("sbx_images_load", path, name, timeout=timeout, cancel=cancel))

    def remove(
        self, image: str, *, timeout: float | None = None, cancel: Cancel | None = None
    ) -> None:
        """Removes the name. prune() frees the room."""
        blocking(self._client, "sbx_images_remove", image, timeout=timeout, cancel=cancel)

    def prune(self, *, timeout: float | None = None, cancel: Cancel | None = None) -> int:
        """Deletes what no name and no sandbox needs, and returns the bytes freed."""
        return int(self._call("sbx_storage_collect", timeout=timeout, cancel=cancel)["freed_bytes"])

    def disk_usage(self) -> list[Row]:
        """What `sbx df --json` prints."""
        return list(json.loads(take_text(self._client.call("sbx_storage_describe"))))

    def list(self) -> list[Row]:
        return list(json.loads(take_text(self._client.call("sbx_images_list"))))


class Volumes:
    """`client.volumes`: kits' volumes and host mounts."""

    def __init__(self, client: Handle) -> None:
        self._client = client

    def remove(
        self, owner: StrPath, path: str | None = None, *, timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> None:
        """`owner` is a sandbox's name, a kit, or a row's "id"."""
        blocking(self._client, "sbx_volumes_remove", owner, path, timeout=timeout, cancel=cancel)

    def list(self) -> list[Row]:
        """What `sbx volume ls --json` prints."""
        return list(json.loads(take_text(self._client.call("sbx_volumes_list"))))
