"""What ClawManager's governance page is told of the runtime's LLM provider."""

import hashlib
import re
from collections.abc import Mapping

from clawmanager_client._base.variables import Variables


def llm_fields(provider: str | None, environ: Mapping[str, str]) -> dict[str, str]:
    if not provider:
        return {}
    gateway = Variables(environ).text("CLAWMANAGER_LLM_BASE_URL", default="").rstrip("/")
    is_gateway = provider.rstrip("/") == gateway
    fields = {"llm_config_status": "gateway" if is_gateway else "external"}
    # Of the user's own address, the login, the path and the query may each hold a key.
    origin = re.match(r"(https?://)(?:[^/?#]*@)?([^/?#]+)", provider)
    if origin:
        fields["llm_provider_base_url"] = gateway if is_gateway else origin[1] + origin[2]
    digest = hashlib.sha256(ascii(fields.get("llm_provider_base_url", provider)).encode())
    return {**fields, "llm_config_fingerprint": digest.hexdigest()}
