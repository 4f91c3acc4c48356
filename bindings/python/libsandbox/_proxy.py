"""The proxy without a sandbox."""

import json
from typing import TYPE_CHECKING, Self

from ._approvals import Asking
from ._calls import Cancel, blocking
from ._native import Handle, take_text
from ._network import Network
from ._secrets import Secrets

if TYPE_CHECKING:
    from ._client import Client


class Proxy(Asking):
    """Made by Client.proxy(). It ends when it is closed or your program ends."""

    def __init__(self, handle: Handle, owner: "Client") -> None:
        self._handle = handle
        self._client = client = owner._handle
        self._connect = owner._connect
        self.name: str = handle.call("sbx_proxy_get_name").decode()
        self.address: str = handle.call("sbx_proxy_get_address").decode()
        scope = Handle(client.call("sbx_sandbox_open", self.name), "sbx_sandbox_free")
        self.network = Network(client, scope)
        self.secrets = Secrets(client, scope)

    def ca(self) -> str:
        """The certificate, as PEM, that clients must trust where TLS is opened."""
        return take_text(self._client.call("sbx_client_read_proxy_ca"))

    def token(self) -> str:
        """The password for clients that are another user's, or on another machine."""
        return take_text(self._client.call("sbx_client_read_proxy_token", self.address))

    def env(self) -> dict[str, str]:
        """The variables that lead a client here."""
        text = take_text(self._client.call("sbx_client_describe_proxy_env", self.address))
        return dict(json.loads(text))

    def wait(self, *, timeout: float | None = None, cancel: Cancel | None = None) -> None:
        """Raises StoppedError when something else ends the proxy."""
        blocking(self._handle, "sbx_proxy_wait", timeout=timeout, cancel=cancel)

    def close(self) -> None:
        self.on_approval(None)
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
