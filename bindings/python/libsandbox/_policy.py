"""Rules on files, variables, sockets, hosts and shell commands."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ._native import Handle, StrPath, call, take_text
from ._network import Decision
from ._recipe import Rebuilt
from ._spec import as_list

Globs = StrPath | Iterable[StrPath]
Texts = str | Iterable[str]


@dataclass(frozen=True)
class Verdict:
    """What to do with a shell command. `sandboxed` is False if it would run outside."""

    decision: Literal["allow", "ask", "deny"]
    sandboxed: bool
    reason: str
    rule: str | None
    source: str | None


@dataclass(frozen=True)
class Mask:
    """A file or a variable to mask, with the options of Claude Code's settings."""

    target: StrPath
    inject_hosts: Texts | None = None
    extract: str | None = None
    on_no_match: Literal["warn", "deny", "error"] | None = None
    duplicates: bool = False
    decode: Literal["jwt"] | None = None
    claims: Texts | None = None

    def _options(self) -> str:
        return json.dumps({
            "injectHosts": None if self.inject_hosts is None else as_list(self.inject_hosts),
            "extract": self.extract,
            "onExtractNoMatch": self.on_no_match,
            "maskDuplicates": self.duplicates,
            "decode": self.decode,
            "maskClaims": None if self.claims is None else as_list(self.claims),
        })


Masks = StrPath | Mask | Iterable[StrPath | Mask]


class Policy(Rebuilt):
    """Rules for Client.create() and Client.wrap(). Relative paths start at `folder`.

    `settings` names srt's or Claude Code's settings files, and `claude_settings` finds Claude
    Code's. Each other argument is one rule or several; a path is a glob.
    """

    _LOCAL = {"claude_settings": "another machine would find other settings, or none"}

    def __init__(
        self,
        folder: StrPath | None = None,
        *,
        settings: Globs = (),
        claude_settings: bool = False,
        allow_write: Globs = (),
        deny_write: Globs = (),
        deny_read: Globs = (),
        allow_read: Globs = (),
        hold: Globs = (),
        unprotect: Globs = (),
        allow_sockets: Globs = (),
        deny_env: Texts = (),
        mask_files: Masks = (),
        mask_env: Masks = (),
        allow_network: Texts = (),
        deny_network: Texts = (),
        allow_commands: Texts = (),
        ask_commands: Texts = (),
        deny_commands: Texts = (),
        excluded_commands: Texts = (),
        auto_allow: bool | None = None,
    ) -> None:
        self._handle = Handle(call("sbx_policy_new", folder), "sbx_policy_free")
        if claude_settings:
            self._handle.call("sbx_policy_read_claude_settings")
        for path in _each(settings):
            self._handle.call("sbx_policy_read_file", path)
        # In the order of SbxPolicyKind.
        lists = (
            allow_write, deny_write, deny_read, allow_read, unprotect, allow_sockets, deny_env,
            allow_network, deny_network, allow_commands, ask_commands, deny_commands,
            excluded_commands, hold,
        )
        for kind, values in enumerate(lists, 1):
            for value in _each(values):
                self._handle.call("sbx_policy_add", kind, value)
        for kind, masks in enumerate((mask_files, mask_env), 1):
            for given in [masks] if isinstance(masks, (str, os.PathLike, Mask)) else masks:
                mask = given if isinstance(given, Mask) else Mask(given)
                self._handle.call("sbx_policy_add_mask", kind, mask.target, mask._options())
        if auto_allow is not None:
            self._handle.call("sbx_policy_set_auto_allow", auto_allow)

    def check_command(self, command: str, *, unsandboxed: bool = False) -> Verdict:
        """Runs nothing. `unsandboxed` says that the agent wants to retry outside the sandbox."""
        text = take_text(self._handle.call("sbx_policy_check_command", command, int(unsandboxed)))
        fields = json.loads(text)
        return Verdict(*(fields[name] for name in Verdict.__dataclass_fields__))

    def check_network(
        self, target: str, *, method: str | None = None, address: str | None = None
    ) -> Decision:
        """By these rules alone. It looks up no name: `address` is what the name stands for."""
        answer = self._handle.call("sbx_policy_check_network", method, target, address)
        return Decision._take(answer)

    def _add_to(self, spec: Handle) -> None:
        with self._handle.borrow() as pointer:
            spec.call("sbx_spec_add_policy", pointer)


def _each(values: Globs) -> Iterable[StrPath]:
    return [values] if isinstance(values, (str, os.PathLike)) else values
