"""What ClawManager tells an instance about itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from clawmanager_client._base.errors import SettingsError
from clawmanager_client._base.variables import Variables, is_http_url
from clawmanager_client._wire.proxy import route_to

API_PREFIX = "/api/v1/agent"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Where the control plane is, and which instance this is."""

    base_url: str
    """ClawManager's address. It may have a path prefix."""
    bootstrap_token: str = field(repr=False)
    """What the instance registers with."""
    instance_id: int
    """The instance's number in ClawManager."""
    persistent_dir: Path | None = None
    """The folder that outlives the container."""
    disk_limit_bytes: int | None = None
    """The size of disk that the instance was created with."""
    proxy: str | None = field(default=None, repr=False)
    """The HTTP proxy to go through."""
    ca_file: Path | None = None
    """The authorities to trust, in place of the system's."""

    def __post_init__(self) -> None:
        if not is_http_url(self.base_url):
            raise SettingsError("base_url must look like http://host:9001")
        object.__setattr__(self, "base_url", self.base_url.rstrip("/").removesuffix(API_PREFIX))

    @classmethod
    def from_env(cls, environ: Mapping[str, str] | None = None) -> Self:
        """Read the `CLAWMANAGER_AGENT_*`, proxy and `SSL_CERT_FILE` variables.

        Raises one `SettingsError` that names every variable that is missing or malformed.
        """
        return cls._read(Variables(environ))

    @classmethod
    def _read(cls, env: Variables) -> Self:
        base_url = env.url("CLAWMANAGER_AGENT_BASE_URL")
        token = env.token("CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN")
        instance_id = env.integer("CLAWMANAGER_AGENT_INSTANCE_ID")
        env.choice("CLAWMANAGER_AGENT_PROTOCOL_VERSION", "v1")
        persistent_dir = env.path("CLAWMANAGER_AGENT_PERSISTENT_DIR")
        disk_limit = env.integer("CLAWMANAGER_AGENT_DISK_LIMIT_BYTES", default=0, low=0)
        proxy, ca_file = route_to(base_url, env)
        env.check()
        return cls(
            base_url=base_url,
            bootstrap_token=token,
            instance_id=instance_id,
            persistent_dir=persistent_dir,
            disk_limit_bytes=disk_limit or None,
            proxy=proxy,
            ca_file=ca_file,
        )
