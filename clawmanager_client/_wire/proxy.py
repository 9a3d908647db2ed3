"""Chooses the proxy for a URL. httpx would ignore CIDRs in NO_PROXY, and crash on IPv6 ones."""

import ipaddress
import re
from contextlib import suppress

import httpx

from clawmanager_client._base.variables import Variables, is_http_url


def proxy_for(url: str, env: Variables) -> str | None:
    """The proxy to use, or None to connect directly. An unusable one is noted in `env`."""
    if not is_http_url(url.partition("?")[0].partition("#")[0], login=True):
        return None
    target = httpx.URL(url)
    name = f"{target.scheme}_proxy"
    proxy = env.text(name, name.upper(), default="")
    port = target.port or (443 if target.scheme == "https" else 80)
    host = target.host.lower().rstrip(".")
    exempt = ",".join(env.text(variable, default="") for variable in ("no_proxy", "NO_PROXY"))
    if not proxy or any(_covers(entry, host, port) for entry in re.split(r"[,\s]+", exempt)):
        return None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    if not is_http_url(proxy, login=True):
        env.problems.append(f"{name.upper()} must be an http:// or https:// address")
        return None
    return proxy


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    with_port = re.fullmatch(r"(\[.+\]|[^:]+):(\d{1,5})", entry)
    if with_port:
        if int(with_port[2]) != port:
            return False
        entry = with_port[1]
    with suppress(ValueError):
        network = ipaddress.ip_network(entry.replace("[", "").replace("]", ""), strict=False)
        return ipaddress.ip_address(host) in network
    entry = entry.lower().strip(".")
    if entry.endswith(".*"):  # As in 10.42.*
        return host.startswith(entry[:-1])
    domain = entry.lstrip("*.")
    return bool(domain) and (host == domain or host.endswith(f".{domain}"))
