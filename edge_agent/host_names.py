"""The names and addresses of this machine, for the certificates that the agent makes."""

import fcntl
import socket
import struct
from array import array
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote

from cryptography import x509

_SIOCGIFCONF = 0x8912
_INTERFACE = struct.Struct("16s4x4s" + ("16x" if struct.calcsize("P") == 8 else "8x"))  # Linux's `struct ifreq`.


def names_for(host: str) -> list[x509.GeneralName]:
    """What clients may call a server that listens on `host`, as a certificate holds it."""
    try:
        address = ip_address(host.partition("%")[0])
    except ValueError:
        return [x509.DNSName(quote(host))]
    if address.is_unspecified:
        return [x509.IPAddress(ip_address(own)) for own in (_own_ipv4() if address.version == 4 else _own_ipv6())]
    return [x509.IPAddress(address)]


def _own_ipv4() -> list[bytes]:
    """From the kernel: an air-gapped PC's host name seldom resolves to them."""
    listing = array("B", bytes(256 * _INTERFACE.size))
    with suppress(OSError), socket.socket() as any_socket:
        answer = fcntl.ioctl(any_socket, _SIOCGIFCONF, struct.pack("iP", len(listing), listing.buffer_info()[0]))
        return [address for _, address in _INTERFACE.iter_unpack(listing[: struct.unpack("iP", answer)[0]])]
    return []


def _own_ipv6() -> list[bytes]:
    with suppress(OSError):
        return [bytes.fromhex(line[:32]) for line in Path("/proc/net/if_inet6").read_text().splitlines()]
    return []
