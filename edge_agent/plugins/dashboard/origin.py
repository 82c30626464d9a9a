"""Where a request comes from, and whether anyone on the way could read it. A proxy is believed only on loopback."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import hdrs, web

_PROXY_HEADERS = hdrs.FORWARDED, hdrs.VIA, hdrs.X_FORWARDED_FOR, hdrs.X_FORWARDED_HOST, "X-Real-IP"


def address_of(request: web.Request) -> str:
    if _is_loopback(request.remote):
        # A proxy adds the last one. Those before it are the client's own claim.
        with suppress(ValueError):
            return str(ip_address(",".join(request.headers.getall(hdrs.X_FORWARDED_FOR, ())).split(",")[-1].strip()))
    return request.remote or ""


def arrives_privately(request: web.Request) -> bool:
    """On its last hop."""
    return request.secure or _is_loopback(request.remote)


def is_private(request: web.Request) -> bool:
    """All the way. A proxy on loopback may speak plain HTTP to the network, which the browser's Origin gives away."""
    headers = request.headers
    if origin := headers.get(hdrs.ORIGIN):
        began_privately = origin.startswith("https://") or _is_loopback(_host_of(origin))
    elif hdrs.X_FORWARDED_PROTO in headers or any(name in headers for name in _PROXY_HEADERS):
        began_privately = headers.get(hdrs.X_FORWARDED_PROTO) == "https"
    else:
        began_privately = request.secure or _is_loopback(_host_of(f"//{request.host}"))
    return began_privately and arrives_privately(request)


def is_from_our_page(request: web.Request) -> bool:
    """Or from no browser at all. A page cannot forge these headers, nor send JSON to another origin unasked."""
    headers = request.headers
    if request.content_type != "application/json":
        return False
    if site := headers.get("Sec-Fetch-Site"):  # Unlike Host, no proxy rewrites it.
        return site == "same-origin"
    return hdrs.ORIGIN not in headers or headers[hdrs.ORIGIN].partition("://")[2] == request.host


def is_https(request: web.Request) -> bool:
    """As the browser sees it."""
    return request.headers.get(hdrs.ORIGIN, request.scheme).startswith("https")


def _host_of(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _is_loopback(host: str | None) -> bool:
    try:
        return ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"
