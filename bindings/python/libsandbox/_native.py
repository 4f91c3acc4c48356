"""The C library's functions, and the ownership of what they return."""

import ctypes
import functools
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint16, c_uint32, c_uint64
from ctypes import c_void_p as ptr
from pathlib import Path
from typing import Any, NoReturn

from ._errors import HostError, InvalidError, from_code

StrPath = str | os.PathLike[str]
EventFunc = ctypes.CFUNCTYPE(None, ptr, ptr)
ConsentFunc = ctypes.CFUNCTYPE(c_bool, c_char_p, ptr)
LogFunc = ctypes.CFUNCTYPE(None, c_char_p, ptr)
ERROR = ctypes.POINTER(ptr)

# The result's type, then the arguments'.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "sbx_version": (c_char_p,),
    "sbx_free": (None, ptr),
    "sbx_set_log_handler": (None, LogFunc, ptr, ptr),
    "sbx_error_get_code": (c_int, ptr),
    "sbx_error_get_message": (c_char_p, ptr),
    "sbx_error_free": (None, ptr),
    "sbx_parse_size_mib": (c_bool, c_char_p, ptr, ERROR),
    "sbx_cancel_new": (ptr, ERROR),
    "sbx_cancel_trigger": (None, ptr),
    "sbx_cancel_set_timeout_ms": (None, ptr, c_uint64),
    "sbx_cancel_free": (None, ptr),
    "sbx_event_get_kind": (c_int, ptr),
    "sbx_event_get_message": (c_char_p, ptr),
    "sbx_event_get_field": (c_char_p, ptr, c_char_p),
    "sbx_event_get_data": (ptr, ptr, ptr),
    "sbx_client_new": (ptr, c_char_p, c_char_p, ERROR),
    "sbx_client_free": (None, ptr),
    "sbx_client_set_event_handler": (None, ptr, EventFunc, ptr, ptr),
    "sbx_client_get_fd": (c_int, ptr),
    "sbx_client_dispatch": (None, ptr),
    "sbx_client_prepare": (c_bool, ptr, ptr, ERROR),
    "sbx_client_list": (ptr, ptr, c_uint32, ERROR),
    "sbx_client_measure": (ptr, ptr, ERROR),
    "sbx_process_set_paused": (c_bool, ptr, c_int, c_bool, ERROR),
    "sbx_client_prune": (ptr, ptr, c_uint64, c_uint32, ptr, ERROR),
    "sbx_client_diagnose": (ptr, ptr, ptr, ERROR),
    "sbx_client_list_settings": (ptr, ptr, ERROR),
    "sbx_client_read_setting": (ptr, ptr, c_char_p, ERROR),
    "sbx_client_write_setting": (c_bool, ptr, c_char_p, c_char_p, ptr, ERROR),
    "sbx_client_explain": (ptr, ptr, ptr, ptr, ERROR),
    "sbx_policy_new": (ptr, c_char_p, ERROR),
    "sbx_policy_free": (None, ptr),
    "sbx_policy_add": (c_bool, ptr, c_int, c_char_p, ERROR),
    "sbx_policy_read_file": (c_bool, ptr, c_char_p, ERROR),
    "sbx_policy_read_claude_settings": (c_bool, ptr, ERROR),
    "sbx_policy_set_auto_allow": (None, ptr, c_bool),
    "sbx_policy_check_command": (ptr, ptr, c_char_p, c_uint32, ERROR),
    "sbx_spec_new": (ptr, c_char_p, ERROR),
    "sbx_spec_new_wrap": (ptr, c_char_p, ERROR),
    "sbx_spec_set_isolation": (c_bool, ptr, c_int, ERROR),
    "sbx_spec_add_policy": (c_bool, ptr, ptr, ERROR),
    "sbx_spec_free": (None, ptr),
    "sbx_spec_set_name": (c_bool, ptr, c_char_p, ERROR),
    "sbx_spec_set_cpus": (c_bool, ptr, c_uint32, ERROR),
    "sbx_spec_set_memory_mib": (c_bool, ptr, c_uint64, ERROR),
    "sbx_spec_set_disk_mib": (c_bool, ptr, c_uint64, ERROR),
    "sbx_spec_add_mount": (c_bool, ptr, c_char_p, c_char_p, c_uint32, ERROR),
    "sbx_spec_get_workspace": (c_char_p, ptr),
    "sbx_spec_parse_mount": (c_bool, ptr, c_char_p, ERROR),
    "sbx_spec_set_env": (c_bool, ptr, c_char_p, c_char_p, ERROR),
    "sbx_spec_read_env_file": (c_bool, ptr, c_char_p, ERROR),
    "sbx_spec_set_preset": (c_bool, ptr, c_char_p, ERROR),
    "sbx_spec_add_network_rules": (c_bool, ptr, c_int, c_char_p, ERROR),
    "sbx_spec_set_network_mode": (c_bool, ptr, c_int, ERROR),
    "sbx_spec_new_proxy": (ptr, c_char_p, ERROR),
    "sbx_policy_check_network": (ptr, ptr, c_char_p, c_char_p, c_char_p, ERROR),
    "sbx_network_add_rules": (c_bool, ptr, ptr, c_int, c_char_p, ptr, ERROR),
    "sbx_network_remove_rules": (c_bool, ptr, ptr, c_char_p, ptr, ERROR),
    "sbx_network_remove_rule_by_id": (c_bool, ptr, ptr, c_char_p, ptr, ERROR),
    "sbx_network_set_preset": (c_bool, ptr, ptr, c_char_p, ptr, ERROR),
    "sbx_network_reset": (c_bool, ptr, ptr, ptr, ERROR),
    "sbx_network_list_rules": (ptr, ptr, ptr, ERROR),
    "sbx_network_check": (ptr, ptr, ptr, c_char_p, c_char_p, ptr, ERROR),
    "sbx_network_list_approvals": (ptr, ptr, ptr, ptr, ERROR),
    "sbx_network_answer": (c_bool, ptr, c_char_p, c_int, ptr, ERROR),
    "sbx_policy_add_mask": (c_bool, ptr, c_int, c_char_p, c_char_p, ERROR),
    "sbx_spec_set_ssh_agent": (None, ptr, c_bool),
    "sbx_spec_add_ssh_hosts": (c_bool, ptr, c_char_p, ERROR),
    "sbx_spec_add_ssh_namespaces": (c_bool, ptr, c_char_p, ERROR),
    "sbx_secret_new": (ptr, c_char_p, c_uint32, ERROR),
    "sbx_secret_new_custom": (ptr, c_char_p, c_uint32, ERROR),
    "sbx_secret_free": (None, ptr),
    "sbx_secret_add_hosts": (c_bool, ptr, c_char_p, ERROR),
    "sbx_secret_add_header": (c_bool, ptr, c_char_p, ERROR),
    "sbx_secret_set_stand_in": (c_bool, ptr, c_char_p, ERROR),
    "sbx_secret_set_value": (c_bool, ptr, ptr, c_size_t, ERROR),
    "sbx_secret_set_command": (c_bool, ptr, c_char_p, ERROR),
    "sbx_secret_set_reference": (c_bool, ptr, c_char_p, ERROR),
    "sbx_secret_set_refresh_ms": (c_bool, ptr, c_uint64, ERROR),
    "sbx_secrets_store": (ptr, ptr, ptr, ptr, c_uint32, ptr, ERROR),
    "sbx_secrets_import": (ptr, ptr, ptr, c_char_p, c_uint32, ptr, ERROR),
    "sbx_secrets_list": (ptr, ptr, ptr, ERROR),
    "sbx_secrets_list_services": (ptr,),
    "sbx_secrets_remove": (c_bool, ptr, ptr, c_char_p, ptr, ERROR),
    "sbx_audit_read": (ptr, ptr, c_char_p, ERROR),
    "sbx_audit_verify": (ptr, ptr, c_char_p, ERROR),
    "sbx_audit_summarize": (ptr, ptr, c_char_p, ERROR),
    "sbx_audit_subscribe": (ptr, ptr, c_char_p, EventFunc, ptr, ptr, ERROR),
    "sbx_subscription_free": (None, ptr),
    "sbx_proxy_start": (ptr, ptr, ptr, ptr, ERROR),
    "sbx_proxy_free": (None, ptr),
    "sbx_proxy_get_name": (c_char_p, ptr),
    "sbx_proxy_get_address": (c_char_p, ptr),
    "sbx_proxy_wait": (c_bool, ptr, ptr, ERROR),
    "sbx_client_read_proxy_ca": (ptr, ptr, ERROR),
    "sbx_client_read_proxy_token": (ptr, ptr, c_char_p, ERROR),
    "sbx_client_describe_proxy_env": (ptr, ptr, c_char_p, ERROR),
    "sbx_images_list": (ptr, ptr, ERROR),
    "sbx_images_pull": (ptr, ptr, c_char_p, ptr, ERROR),
    "sbx_images_load": (ptr, ptr, c_char_p, c_char_p, ptr, ERROR),
    "sbx_images_push": (ptr, ptr, c_char_p, c_char_p, ptr, ERROR),
    "sbx_images_remove": (c_bool, ptr, c_char_p, ptr, ERROR),
    "sbx_storage_describe": (ptr, ptr, ERROR),
    "sbx_storage_collect": (ptr, ptr, ptr, ERROR),
    "sbx_volumes_list": (ptr, ptr, ERROR),
    "sbx_volumes_remove": (c_bool, ptr, c_char_p, c_char_p, ptr, ERROR),
    "sbx_kits_new": (ptr,),
    "sbx_kits_free": (None, ptr),
    "sbx_kits_add": (c_bool, ptr, c_char_p, ERROR),
    "sbx_kits_set_arg": (c_bool, ptr, c_char_p, c_char_p, ERROR),
    "sbx_kits_read_args_file": (c_bool, ptr, c_char_p, ERROR),
    "sbx_kits_set_build_secret": (c_bool, ptr, c_char_p, ptr, c_size_t, ERROR),
    "sbx_kits_reject": (c_bool, ptr, c_char_p, ERROR),
    "sbx_kits_set_pull": (c_bool, ptr, c_int, ERROR),
    "sbx_kits_set_consent_handler": (None, ptr, ConsentFunc, ptr, ptr),
    "sbx_kits_inspect": (ptr, ptr, c_char_p, ptr, ERROR),
    "sbx_kits_resolve": (ptr, ptr, ptr, ptr, ERROR),
    "sbx_kits_describe_grants": (ptr, ptr, ptr, ptr, ERROR),
    "sbx_kits_diff_grants": (ptr, c_char_p, c_char_p, ERROR),
    "sbx_kits_build": (ptr, ptr, ptr, c_char_p, c_uint32, ptr, ERROR),
    "sbx_kits_remove_builder": (c_bool, ptr, ptr, ERROR),
    "sbx_spec_set_kits": (None, ptr, ptr),
    "sbx_spec_set_image": (c_bool, ptr, c_char_p, ERROR),
    "sbx_spec_set_pull": (c_bool, ptr, c_int, ERROR),
    "sbx_sandbox_change_kits": (c_bool, ptr, ptr, c_uint32, ptr, ERROR),
    "sbx_sandbox_create": (ptr, ptr, ptr, c_uint32, ptr, ERROR),
    "sbx_sandbox_open": (ptr, ptr, c_char_p, ERROR),
    "sbx_sandbox_free": (None, ptr),
    "sbx_sandbox_get_name": (c_char_p, ptr),
    "sbx_sandbox_is_new": (c_bool, ptr),
    "sbx_sandbox_describe": (ptr, ptr, ERROR),
    "sbx_sandbox_verify": (ptr, ptr, ptr, ERROR),
    "sbx_sandbox_start": (c_bool, ptr, ptr, ERROR),
    "sbx_sandbox_stop": (c_bool, ptr, c_uint32, ptr, ERROR),
    "sbx_sandbox_remove": (c_bool, ptr, c_uint32, ptr, ERROR),
    "sbx_sandbox_exec": (ptr, ptr, ptr, ptr, ERROR),
    "sbx_command_new": (ptr, ptr, ERROR),
    "sbx_command_new_agent": (ptr, ptr),
    "sbx_command_new_session": (ptr, c_int, c_char_p, c_char_p, ERROR),
    "sbx_command_free": (None, ptr),
    "sbx_command_set_env": (c_bool, ptr, c_char_p, c_char_p, ERROR),
    "sbx_command_read_env_file": (c_bool, ptr, c_char_p, ERROR),
    "sbx_command_set_workdir": (c_bool, ptr, c_char_p, ERROR),
    "sbx_command_set_user": (c_bool, ptr, c_char_p, ERROR),
    "sbx_command_merge_output": (None, ptr),
    "sbx_command_set_terminal": (None, ptr, c_uint16, c_uint16),
    "sbx_command_allow_suspend": (None, ptr),
    "sbx_process_free": (None, ptr),
    "sbx_process_relay": (c_int, ptr, c_int, c_int, c_int, ptr, ERROR),
    "sbx_process_read": (c_int64, ptr, c_int, ptr, c_size_t, ptr, ERROR),
    "sbx_process_write": (c_bool, ptr, ptr, c_size_t, ptr, ERROR),
    "sbx_process_try_write": (c_int64, ptr, ptr, c_size_t, ERROR),
    "sbx_process_close_input": (None, ptr),
    "sbx_process_watch": (c_bool, ptr, EventFunc, ptr, ptr, ERROR),
    "sbx_process_signal": (c_bool, ptr, c_int, ERROR),
    "sbx_process_resize": (c_bool, ptr, c_uint16, c_uint16, ERROR),
    "sbx_process_wait": (c_int, ptr, ptr, ERROR),
    "sbx_process_get_signal": (c_int, ptr),
    "sbx_process_get_exit_flags": (c_uint32, ptr),
    "sbx_agents_list": (ptr, ptr, ERROR),
    "sbx_agents_install": (ptr, ptr, c_char_p, ptr, ERROR),
    "sbx_sandbox_import_config": (ptr, ptr, ptr, ERROR),
    "sbx_spec_set_skills": (c_bool, ptr, c_int, ERROR),
    "sbx_skills_list": (ptr, ptr, ERROR),
    "sbx_skills_add": (ptr, ptr, c_char_p, c_char_p, c_uint32, ptr, ERROR),
    "sbx_skills_remove": (c_bool, ptr, c_char_p, ERROR),
    "sbx_client_add_ssh_config": (c_bool, ptr, c_char_p, ptr, ERROR),
    "sbx_client_remove_ssh_config": (c_bool, ptr, c_char_p, ERROR),
    "sbx_images_save": (ptr, ptr, c_char_p, c_char_p, c_uint32, ptr, ERROR),
    "sbx_jobs_start": (ptr, ptr, ptr, ptr, ERROR),
    "sbx_jobs_start_attached": (ptr, ptr, ptr, ptr, ERROR),
    "sbx_jobs_attach": (ptr, ptr, c_char_p, c_uint16, c_uint16, ptr, ERROR),
    "sbx_process_get_job": (c_char_p, ptr),
    "sbx_jobs_list": (ptr, ptr, ERROR),
    "sbx_jobs_wait": (c_int, ptr, c_char_p, ptr, ERROR),
    "sbx_jobs_copy_log": (c_bool, ptr, c_char_p, c_int, c_uint32, ptr, ERROR),
    "sbx_jobs_signal": (c_bool, ptr, c_char_p, c_int, ptr, ERROR),
    "sbx_mcp_server_new_http": (ptr, c_char_p, c_char_p, ERROR),
    "sbx_mcp_server_new_stdio": (ptr, c_char_p, ptr, ERROR),
    "sbx_mcp_server_free": (None, ptr),
    "sbx_mcp_server_set_header": (c_bool, ptr, c_char_p, c_char_p, ERROR),
    "sbx_mcp_server_set_env": (c_bool, ptr, c_char_p, c_char_p, ERROR),
    "sbx_mcp_server_add_tool_rule": (c_bool, ptr, c_int, c_char_p, ERROR),
    "sbx_mcp_server_parse_mount": (c_bool, ptr, c_char_p, ERROR),
    "sbx_mcp_server_allow_network": (c_bool, ptr, c_char_p, ERROR),
    "sbx_mcp_add": (ptr, ptr, ptr, c_uint32, ptr, ERROR),
    "sbx_mcp_list": (ptr, ptr, ERROR),
    "sbx_mcp_remove": (c_bool, ptr, c_char_p, ptr, ERROR),
    "sbx_mcp_load": (c_bool, ptr, c_char_p, ptr, ERROR),
    "sbx_mcp_unload": (c_bool, ptr, c_char_p, ptr, ERROR),
    "sbx_spec_load_mcp": (c_bool, ptr, c_char_p, ERROR),
    "sbx_spec_add_port": (c_bool, ptr, c_char_p, ERROR),
    "sbx_ports_list": (ptr, ptr, ERROR),
    "sbx_ports_publish": (ptr, ptr, c_char_p, ptr, ERROR),
    "sbx_ports_unpublish": (ptr, ptr, c_char_p, ptr, ERROR),
    "sbx_spec_set_branch": (c_bool, ptr, c_char_p, ERROR),
    "sbx_spec_set_clone": (c_bool, ptr, ERROR),
    "sbx_sandbox_add_mount": (c_bool, ptr, c_char_p, c_char_p, c_uint32, ptr, ERROR),
    "sbx_sandbox_parse_mount": (c_bool, ptr, c_char_p, ptr, ERROR),
    "sbx_sandbox_remove_mount": (c_bool, ptr, c_char_p, ptr, ERROR),
    "sbx_sandbox_copy_in": (c_bool, ptr, c_char_p, c_char_p, c_uint32, ptr, ERROR),
    "sbx_sandbox_copy_out": (c_bool, ptr, c_char_p, c_char_p, c_uint32, ptr, ERROR),
    "sbx_pool_start": (ptr, ptr, c_uint32, c_uint32, c_uint64, ptr, ERROR),
    "sbx_pool_describe": (ptr, ptr, ERROR),
    "sbx_pool_stop": (c_bool, ptr, ptr, ERROR),
    "sbx_snapshots_save": (ptr, ptr, c_char_p, c_uint32, ptr, ERROR),
    "sbx_snapshots_restore": (ptr, ptr, c_char_p, c_uint32, ptr, ERROR),
    "sbx_spec_set_history": (None, ptr, c_bool),
    "sbx_selection_new": (ptr, c_char_p, ERROR),
    "sbx_selection_new_for_sandbox": (ptr, ptr, ERROR),
    "sbx_selection_new_for_snapshot": (ptr, ptr, c_char_p, ERROR),
    "sbx_selection_free": (None, ptr),
    "sbx_selection_add_path": (c_bool, ptr, c_char_p, ERROR),
    "sbx_selection_set_sandbox": (c_bool, ptr, c_char_p, ERROR),
    "sbx_selection_set_since": (c_bool, ptr, c_uint32, ERROR),
    "sbx_changes_count": (c_size_t, ptr),
    "sbx_changes_get": (ptr, ptr, c_size_t),
    "sbx_changes_read_patch": (ptr, ptr, c_size_t, ptr, ERROR),
    "sbx_changes_free": (None, ptr),
    "sbx_history_diff": (ptr, ptr, ptr, c_uint32, ptr, ERROR),
    "sbx_history_undo": (ptr, ptr, ptr, c_uint32, ptr, ERROR),
    "sbx_history_redo": (ptr, ptr, ptr, c_uint32, ptr, ERROR),
    "sbx_history_apply": (ptr, ptr, ptr, c_uint32, ptr, ERROR),
    "sbx_history_discard": (ptr, ptr, ptr, c_uint32, ptr, ERROR),
    "sbx_history_list": (ptr, ptr, ptr, ptr, ERROR),
    "sbx_past_runs_count": (c_size_t, ptr),
    "sbx_past_runs_get": (ptr, ptr, c_size_t),
    "sbx_past_runs_free": (None, ptr),
    "sbx_snapshots_list": (ptr, ptr, ERROR),
    "sbx_snapshots_remove": (c_bool, ptr, c_char_p, ptr, ERROR),
    "sbx_sandbox_fork": (ptr, ptr, c_char_p, c_char_p, ptr, ERROR),
    "sbx_spec_add_guest_dir": (c_bool, ptr, c_char_p, ERROR),
}
_INTEGERS = (c_int, c_uint16, c_uint32, c_uint64)


def _find_library() -> str:
    package = Path(__file__).resolve().parent
    # `meson install` writes this, since the loader does not search every prefix.
    if (package / "library-path").exists():
        return (package / "library-path").read_text().removesuffix("\n")
    built = package / "../../../build/lib/libsandbox.so.0"
    return str(built) if package.match("bindings/python/*") and built.exists() else built.name


@functools.cache
def _library() -> ctypes.CDLL:
    path = os.environ.get("SBX_LIBRARY") or _find_library()
    try:
        library = ctypes.CDLL(path)
    except OSError as cause:
        raise HostError(f"cannot load libsandbox ({cause}); SBX_LIBRARY can name it") from None
    for name, (result, *arguments) in SIGNATURES.items():
        if not hasattr(library, name):
            raise HostError(f"{path} lacks {name}; install a libsandbox as new as this package")
        function = getattr(library, name)
        function.restype = result
        function.argtypes = arguments
    return library


def encode(text: StrPath | bytes) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise InvalidError(f"{text!r} holds a NUL character")
    return encoded


def _convert(kind: Any, value: Any) -> Any:
    """ctypes would cut a string at a NUL, and wrap an integer that is too large."""
    if kind is c_char_p and value is not None:
        return encode(value)
    if kind in _INTEGERS and kind(value).value != value:
        raise InvalidError(f"the number {value} is out of range")
    return value


def call(name: str, *arguments: Any) -> Any:
    """Calls a C function, and raises the error that it sets."""
    kinds = SIGNATURES[name][1:]
    converted = [_convert(kind, value) for kind, value in zip(kinds, arguments)]
    error = ptr()
    if kinds and kinds[-1] is ERROR:
        converted.append(ctypes.byref(error))
    result = getattr(_library(), name)(*converted)
    if error:
        exception = from_code(
            call("sbx_error_get_code", error), call("sbx_error_get_message", error).decode()
        )
        call("sbx_error_free", error)
        raise exception
    return result


def take_text(pointer: int) -> str:
    text = ctypes.string_at(pointer).decode()
    call("sbx_free", pointer)
    return text


class _Owner:
    def __init__(self, pointer: int, free: str) -> None:
        self.pointer = pointer
        # At exit a daemon thread may still be using it, and the system frees it anyway.
        weakref.finalize(self, call, free, pointer).atexit = free == "sbx_sandbox_free"


class Handle:
    """A C object. It is freed when it is closed or collected, but not under a running call."""

    def __init__(self, pointer: int, free: str) -> None:
        self._owner: _Owner | None = _Owner(pointer, free)

    @contextmanager
    def borrow(self) -> Iterator[int]:
        owner = self._owner
        if owner is None:
            raise InvalidError("the object is closed")
        try:
            yield owner.pointer
        finally:
            # A traceback would keep it alive.
            del owner

    def call(self, name: str, *arguments: Any) -> Any:
        with self.borrow() as pointer:
            return call(name, pointer, *arguments)

    def __reduce__(self) -> NoReturn:
        # A copy would keep the address after the object is freed, or take it to another process.
        raise TypeError(
            "a libsandbox handle cannot be copied or pickled; pass the sandbox's name, and open "
            "that with Client.open()"
        )

    def close(self) -> None:
        self._owner = None

    @property
    def closed(self) -> bool:
        return self._owner is None
