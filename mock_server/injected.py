"""The variables through which ClawManager gives an instance its LLM and its resources."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

LLM_KEY = "igt_" + "0123456789abcdef" * 4


def llm_variables(url: str, key: str, models: Sequence[str] = ("auto",)) -> dict[str, str]:
    keys = ("CLAWMANAGER_LLM_API_KEY", "OPENAI_API_KEY", "CLAWMANAGER_INSTANCE_TOKEN")
    return {
        **dict.fromkeys(("CLAWMANAGER_LLM_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE"), url),
        **dict.fromkeys(keys, key),
        "CLAWMANAGER_LLM_MODEL": json.dumps(list(models)),
        "CLAWMANAGER_LLM_PROVIDER": "openai-compatible",
        "OPENAI_MODEL": models[0],
    }


def payload_variables(name: str, text: str) -> dict[str, str]:
    prefixes = ("HERMES", "RUNTIME", "OPENCLAW")
    return {f"CLAWMANAGER_{prefix}_{name.upper()}_JSON": text for prefix in prefixes}


def resource_variables(kind: str, configs: Mapping[str, Any]) -> dict[str, str]:
    def item(number: int, key: str) -> dict[str, Any]:
        kind_of_one = kind.replace("policies", "policy").removesuffix("s")
        content = {"schemaVersion": 1, "kind": kind_of_one, "config": configs[key]}
        names = {"id": number, "type": kind_of_one, "key": key, "name": key.title()}
        return {**names, "version": 1, "content": content}

    items = [item(number, key) for number, key in enumerate(configs, 1)]
    payload = configs if kind == "channels" else {"schemaVersion": 1, "items": items}
    return payload_variables(kind, json.dumps(payload))
