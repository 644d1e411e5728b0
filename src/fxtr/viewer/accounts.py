"""Which account on this machine is at the other end of a connection. Only Linux tells."""

import os
import struct
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

Endpoint = tuple[str, int]

TABLES = Path("/proc/net")
_ESTABLISHED = "01"  # a socket that was closed is listed as root's, whoever had it
_USER = 7


def own_accounts() -> frozenset[int]:
    """This process's user and root, who can read the store anyway; none if they cannot be told."""
    return frozenset([os.geteuid(), 0] if os.access(TABLES / "tcp", os.R_OK) else [])


def account_of(client: Endpoint, server: Endpoint) -> int | None:
    """The ID of the user whose socket is connected to the server, if it is on this machine."""
    # An IPv6 socket reaches an IPv4 server by mapped addresses, and is listed under those.
    places = [("tcp6", "")] if ":" in client[0] else [("tcp", ""), ("tcp6", "::ffff:")]
    for name, prefix in places:
        wanted = [*(_spelt(prefix + host, port) for host, port in (client, server)), _ESTABLISHED]
        with suppress(OSError), (TABLES / name).open(encoding="ascii") as table:
            for columns in map(str.split, table):
                if columns[1:4] == wanted:
                    return int(columns[_USER])
    return None


def _spelt(host: str, port: int) -> str:
    """As the kernel lists it: 32-bit words in the machine's byte order, in hexadecimal."""
    words = struct.iter_unpack("=I", ip_address(host).packed)
    return "".join(f"{word:08X}" for (word,) in words) + f":{port:04X}"
