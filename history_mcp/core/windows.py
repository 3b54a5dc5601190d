"""The few calls to Windows that Python's standard library lacks. Import this only on Windows."""

import ctypes
import msvcrt
import os
import sys
from ctypes import wintypes
from functools import cache
from pathlib import Path
from typing import Any

assert sys.platform == "win32"  # mypy checks the rest only for Windows

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel.CreateFileW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

_GENERIC_READ, _GENERIC_WRITE = 0x8000_0000, 0x4000_0000
_SHARE_READ_WRITE_DELETE = 7
_OPEN_EXISTING, _OPEN_ALWAYS = 3, 4
_INVALID_HANDLE = wintypes.HANDLE(-1).value
_SYNCHRONIZE, _WAIT_TIMEOUT, _ACCESS_DENIED = 0x10_0000, 258, 5
_OWN_TOKEN, _TOKEN_USER = wintypes.HANDLE(-4), 1
_PERMISSIONS, _NOT_INHERITED = 4, 0x8000_0000  # DACL_SECURITY_INFORMATION, and its PROTECTED_ flag
_LONGEST_PLAIN_PATH = 247
_ESCAPE_CODES = 4  # ENABLE_VIRTUAL_TERMINAL_PROCESSING


def open_shared(path: str | Path, flags: int) -> int:
    """Like `os.open` in binary mode, but other processes may still rename or delete the file."""
    access = wintypes.DWORD(_GENERIC_READ | (_GENERIC_WRITE if flags & os.O_RDWR else 0))
    creation = _OPEN_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING
    handle = _kernel.CreateFileW(long_path(path), access, _SHARE_READ_WRITE_DELETE, None, creation, 0, None)
    if handle == _INVALID_HANDLE:
        raise _last_error(path)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def long_path(path: str | Path) -> str:
    """The path in the form that Windows accepts at any length."""
    if len(path := os.fspath(path)) <= _LONGEST_PLAIN_PATH or path.startswith("\\\\?\\"):
        return path
    path = os.path.abspath(path)  # noqa: PTH100 - that form allows neither ".." nor "/"
    return "\\\\?\\UNC" + path[1:] if path.startswith("\\\\") else "\\\\?\\" + path


def restrict_to_user(path: Path) -> None:
    """Let only this user and the system use a file, or a folder and whatever is made in it. Raises OSError."""
    rules = f"D:P(A;OICI;FA;;;{_user_id()})(A;OICI;FA;;;SY)"
    descriptor = wintypes.LPVOID()
    _check(_security.ConvertStringSecurityDescriptorToSecurityDescriptorW(rules, 1, ctypes.byref(descriptor), None))
    try:
        parts = wintypes.DWORD(_PERMISSIONS | _NOT_INHERITED)
        _check(_security.SetFileSecurityW(long_path(path), parts, descriptor), path)
    finally:
        _kernel.LocalFree(descriptor)


def is_running(pid: int) -> bool:
    if not (handle := _kernel.OpenProcess(_SYNCHRONIZE, False, pid)):
        return ctypes.get_last_error() == _ACCESS_DENIED  # as for a process that runs as administrator
    try:
        return bool(_kernel.WaitForSingleObject(wintypes.HANDLE(handle), 0) == _WAIT_TIMEOUT)
    finally:
        _kernel.CloseHandle(wintypes.HANDLE(handle))


def is_console(descriptor: int) -> bool:
    """Unlike `isatty`, this is false for the null device."""
    return _console_mode(descriptor) is not None


def allow_escape_codes(descriptor: int) -> None:
    """The classic console prints the codes for colours as text, until it is asked to act on them."""
    if (mode := _console_mode(descriptor)) is not None:
        _kernel.SetConsoleMode(wintypes.HANDLE(msvcrt.get_osfhandle(descriptor)), mode | _ESCAPE_CODES)


def _console_mode(descriptor: int) -> int | None:
    try:
        handle, mode = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor)), wintypes.DWORD()
    except OSError:
        return None
    return mode.value if _kernel.GetConsoleMode(handle, ctypes.byref(mode)) else None


@cache
def _user_id() -> str:
    """The user's security identifier, as text."""
    record, size, text = (wintypes.LPVOID * 32)(), wintypes.DWORD(), wintypes.LPWSTR()
    _check(_security.GetTokenInformation(_OWN_TOKEN, _TOKEN_USER, record, ctypes.sizeof(record), ctypes.byref(size)))
    _check(_security.ConvertSidToStringSidW(wintypes.LPVOID(record[0]), ctypes.byref(text)))
    return str(text.value)


def _check(succeeded: Any, path: Path | None = None) -> None:
    if not succeeded:
        raise _last_error(path)


def _last_error(path: str | Path | None) -> OSError:
    code = ctypes.get_last_error()
    return OSError(None, ctypes.FormatError(code).rstrip("."), path and str(path), code)
