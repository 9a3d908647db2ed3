"""Chooses the proxy for a URL. httpx would ignore CIDRs in NO_PROXY, and crash on IPv6 ones."""

import ipaddress
import re
from contextlib import suppress
from pathlib import Path

import httpx

from clawmanager_client._base.variables import Variables, is_http_url


def route_to(url: str, env: Variables) -> tuple[str | None, Path | None]:
    """The proxy to use, and the file of authorities to trust. What is wrong is noted in `env`."""
    proxy, name = proxy_for(url, env), env.text("SSL_CERT_FILE", default="")
    if not name or not any(str(one).lower().startswith("https:") for one in (url, proxy)):
        return proxy, None
    if not Path(name).is_file():
        env.problems.append("SSL_CERT_FILE does not name a file")
    return proxy, Path(name)


def proxy_for(url: str, env: Variables) -> str | None:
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
