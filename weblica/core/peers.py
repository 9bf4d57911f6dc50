"""Tells whose process is at the other end of a loopback connection."""

import os
import socket
import struct
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path
from typing import Any

Address = tuple[Any, ...]
"""A socket address. The host and the port come first."""

# From linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_HEADER = struct.Struct("=IHHII")
_REQUEST = struct.Struct("=BBxxi")
_SOCKET_ID = struct.Struct("!HH16s16sIq")
_REPLY = struct.Struct("=xB62xII")
_LISTENING = 10


def is_own_connection(peer: Address, local: Address) -> bool:
    """Whether this user or root made the connection from `peer` to `local`. False once that process has gone."""
    if sys.platform != "linux":
        owner = _owner_by_lsof(peer, local)
    else:
        try:
            owner = _owner_by_netlink(peer, local)
        except OSError:  # sandboxes such as gVisor have only the table, which takes fifty times as long to read
            owner = _owner_by_table(peer, local)
    return owner in (0, os.geteuid())


def _owner_by_netlink(peer: Address, local: Address) -> int | None:
    source, target = ip_address(peer[0]), ip_address(local[0])
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, -1)
    request += _SOCKET_ID.pack(peer[1], local[1], source.packed, target.packed, 0, -1)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request)
        reply = kernel.recv(4096)
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        raise OSError("the kernel does not know the socket, or lacks the module that looks it up")
    state, owner, inode = _REPLY.unpack_from(reply, _HEADER.size)
    return int(owner) if inode and state != _LISTENING else None  # a closed socket has no inode, and counts as root's


def _owner_by_table(peer: Address, local: Address) -> int | None:
    ends = [_as_in_table(peer), _as_in_table(local)]
    for table in Path("/proc/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            # An IPv6 socket that speaks IPv4 has that address as its last word.
            if row[1].endswith(ends[0]) and row[2].endswith(ends[1]) and row[9] != "0":
                return int(row[7])
    return None


def _as_in_table(address: Address) -> str:
    words = struct.iter_unpack("=I", ip_address(address[0]).packed)
    return "".join(f"{word:08X}" for (word,) in words) + f":{address[1]:04X}"


def _owner_by_lsof(peer: Address, local: Address) -> int | None:
    listing = subprocess.run(["lsof", "-nP", f"-iTCP:{peer[1]}", "-Fun"], capture_output=True, text=True, check=False)
    owner = None
    for line in listing.stdout.splitlines():
        if line.startswith("u"):
            owner = int(line[1:])
        elif line.startswith("n") and f":{peer[1]}->" in line and line.endswith(f":{local[1]}"):
            return owner
    return None
