"""Runs a command as a container would: unprivileged, and with no way into another process."""

import ctypes
import errno
import os
import struct
import sys

NOBODY = 65534
PTRACE, PROCESS_VM_READV, PROCESS_VM_WRITEV = 101, 310, 311  # on x86-64
LOAD_WORD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000
SET_NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2


def deny(calls: list[int]) -> None:
    steps = [(LOAD_WORD, 0, 0, 0)]
    for call in calls:
        steps += [(JUMP_IF_EQUAL, 0, 1, call), (RETURN, 0, 0, FAIL_WITH | errno.EPERM)]
    steps.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc, zero = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong(0)
    assert libc.prctl(SET_NO_NEW_PRIVILEGES, ctypes.c_ulong(1), zero, zero, zero) == 0
    assert libc.prctl(SET_SECCOMP, ctypes.c_ulong(FILTER), program, zero, zero) == 0
    assert libc.syscall(PTRACE, zero, zero, zero, zero) == -1 and ctypes.get_errno() == errno.EPERM


if os.geteuid() == 0:
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
deny([PTRACE, PROCESS_VM_READV, PROCESS_VM_WRITEV])
print(f"user {os.geteuid()}, ptrace denied", flush=True)
os.execv(sys.argv[1], sys.argv[1:])
