"""Spreads sandboxes over a Ray cluster. The driver and each node need libsandbox."""

import importlib
import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

from ._client import Client
from ._errors import HostError, InvalidError, NotFoundError
from ._native import StrPath
from ._sandbox import Sandbox
from ._spec import Mount, Patterns, size_mib

__all__ = ["Secret", "Spec", "map", "submit"]

T = TypeVar("T")
R = TypeVar("R")

_OURS = {"name", "reuse", "ephemeral", "cancel"}


@dataclass(frozen=True)
class Secret:
    """Says where a node finds a secret. It has no place for a value, so none can travel.

    `name` is a built-in service or, with `hosts`, the variable that holds the stand-in. The value
    is the node's variable `env`, what `command` prints there, or `ref`.
    """

    name: str
    _: KW_ONLY
    env: str | None = None
    command: str | None = None
    ref: str | None = None
    hosts: Patterns = ()

    def __post_init__(self) -> None:
        if [self.env, self.command, self.ref].count(None) != 2:
            raise InvalidError("give exactly one of env, command and ref")

    def _give_to(self, sandbox: Sandbox) -> None:
        if self.env is not None and not os.environ.get(self.env):
            raise NotFoundError(f"the variable {self.env} is not set on {os.uname().nodename}")
        value = None if self.env is None else os.environ[self.env]
        store: Callable[..., object] = sandbox.secrets.set
        if self.hosts:
            store = sandbox.secrets.set_custom
        store(self.name, value, command=self.command, ref=self.ref, hosts=self.hosts)


class Spec:
    """The arguments of Client.create(), to be pickled. Paths and variables are the node's.

    Ray reserves `cpus` and `memory`. A VM is also limited to them, and a process sandbox is not.
    """

    def __init__(
        self,
        agent: StrPath = "shell",
        *mounts: StrPath | Mount,
        cpus: float = 1,
        memory: str = "1g",
        secrets: Iterable[Secret] = (),
        **options: Any,
    ) -> None:
        known = set(inspect.signature(Client.create).parameters) - _OURS
        if unknown := sorted(set(options) - known):
            raise InvalidError(f"a Spec takes no {', '.join(unknown)}")
        self._is_vm = options.get("isolation") != "process"
        if not cpus > 0 or (self._is_vm and cpus != int(cpus)):
            raise InvalidError(f"cpus is above 0, and for a VM a whole number; it is not {cpus}")
        self.agent = agent
        self.mounts = mounts
        self.cpus = cpus
        self.memory = memory
        self.secrets = tuple(secrets)
        if not all(isinstance(secret, Secret) for secret in self.secrets):
            raise InvalidError("secrets is a list of libsandbox.ray.Secret, and holds no values")
        self.options = options

    def create(self) -> Sandbox:
        """A running sandbox on this machine, which goes when it is closed or its program ends."""
        shape: dict[str, Any] = {"cpus": int(self.cpus), "memory": self.memory}
        options = self.options | (shape if self._is_vm else {})
        sandbox = Client().create(self.agent, *self.mounts, ephemeral=True, **options)
        try:
            for secret in self.secrets:
                secret._give_to(sandbox)
            sandbox.start()
        except BaseException:
            sandbox.close()
            raise
        return sandbox


def _import_ray() -> Any:
    try:
        return importlib.import_module("ray")
    except ImportError:
        raise HostError("libsandbox.ray needs Ray: install libsandbox[ray]") from None


def _perform(spec: Spec, function: Callable[..., R], *arguments: Any) -> R:
    with spec.create() as sandbox:
        return function(sandbox, *arguments)


def submit(
    spec: Spec, function: Callable[..., Any], *arguments: Any, retries: int = 3, **ray_options: Any
) -> Any:
    """Calls function(sandbox, *arguments) on some node, in a fresh sandbox. Returns an ObjectRef.

    If the node or the worker dies, it runs again elsewhere, up to `retries` times. An exception is
    not retried. `ray_options` go to Ray's options(), as for `resources`.
    """
    options = {
        "num_cpus": spec.cpus,
        "memory": size_mib(spec.memory) << 20,
        "max_retries": retries,
        "scheduling_strategy": "SPREAD",
        "name": f"libsandbox:{getattr(function, '__name__', 'task')}",
    }
    task = _import_ray().remote(_perform).options(**options | ray_options)
    return task.remote(spec, function, *arguments)


def map(
    spec: Spec, function: Callable[[Sandbox, T], R], items: Iterable[T], *, retries: int = 3,
    **ray_options: Any,
) -> list[R]:
    """As submit() for each item. The results are in order. The first exception cancels the rest."""
    ray = _import_ray()
    references = []
    try:
        for item in items:
            references.append(submit(spec, function, item, retries=retries, **ray_options))
        pending = references
        while pending:
            done, pending = ray.wait(pending)
            ray.get(done)
        return list(ray.get(references))
    except BaseException:
        for reference in references:
            # Ray can abort its caller for cancelling a task whose result has just arrived.
            if not ray.wait([reference], timeout=0, fetch_local=False)[0]:
                ray.cancel(reference)
        raise
