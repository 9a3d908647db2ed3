"""Compares a channel's rules with what Hermes's loader made of the files.

The probe asks Hermes itself whom it admits. Groups and mentions are each adapter's own business,
and an adapter cannot be asked without connecting. Most prefer a key of `config.yaml` to the
variable that we write, so that much is repeated here.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from hermes_agent.config.channels import MappedChannel
from hermes_agent.config.platforms import Platform, is_true
from hermes_agent.policy.sources import Sources
from hermes_agent.process import installation

_VARIABLE_WINS = {
    "DISCORD_ALLOWED_CHANNELS",
    "FEISHU_GROUP_POLICY",
    "MATTERMOST_REQUIRE_MENTION",
    "SIGNAL_GROUP_ALLOWED_USERS",
}
# Since 0.22, the variable wins in all adapters but these.
_KEY_STILL_WINS = ("qqbot", "wecom", "yuanbao")
# An adapter drops any sender who is not in this list of its own.
_OWN_LISTS = {"telegram": "allow_from", "dingtalk": "allowed_users", "wecom": "allow_from"}
_GROUP_KEYS = ("group_allow_from", "groupAllowFrom")
_GROUP_VARIABLES = {"weixin": "WEIXIN_GROUP_ALLOWED_USERS", "yuanbao": "YUANBAO_GROUP_ALLOW_FROM"}
_FREE = (
    "FREE_RESPONSE_CHATS",
    "FREE_RESPONSE_CHANNELS",
    "FREE_RESPONSE_ROOMS",
    "FREE_RESPONSE_TOPICS",
)


def broken_rules(
    channel: MappedChannel, answer: Mapping[str, Any], sources: Sources
) -> Iterator[str]:
    platform = channel.platform
    assert platform is not None
    found = answer["platforms"][platform.name]
    if found.get("is_missing"):
        if channel.status != "disabled":
            yield f"Hermes lacks its plugin for {platform.name}"
        return
    if channel.status == "disabled":
        if found["connected"]:
            where = sources.of_key(platform, "token") or sources.of_variable(
                platform, platform.credentials[0]
            )
            yield f"it is switched off in ClawManager, but {where} keeps it on"
        return
    if not found["connected"]:
        switch = sources.of_key(platform, "enabled")
        yield f"{switch} keeps it off" if switch else "Hermes does not accept its credentials"
    for variable, how in found["culprits"].items():
        yield (
            f"{sources.of_variable(platform, variable)}: Hermes {how}"
            if variable
            else f"Hermes {how}"
        )
    of_adapter = list(
        _Adapter(channel, platform, found["extra"], answer["variables"], sources).broken()
    )
    for key, how in found["trusted_lists"].items():
        place = sources.of_key(platform, key)
        # Hermes turns some of these lists into variables, and some variables into these lists.
        if not (found["culprits"] or any(rule.startswith(place or "") for rule in of_adapter)):
            yield f"{place or f'the setting {key}'}: Hermes {how}"
    if count := found["paired_strangers"]:
        yield f"pairing/{platform.name}-approved.json admits {count} whom the payload does not"
    yield from of_adapter


class _Adapter:
    def __init__(
        self,
        channel: MappedChannel,
        platform: Platform,
        extra: Mapping[str, Any],
        variables: Mapping[str, str],
        sources: Sources,
    ) -> None:
        self._access, self._platform, self._sources = channel.access, platform, sources
        self._wanted, self._extra, self._variables = channel.variables, extra, variables
        self._prefers_variables = not (
            installation.is_before(0, 22) or platform.name in _KEY_STILL_WINS
        )

    def broken(self) -> Iterator[str]:
        prefix, rooms = self._platform.prefix, self._platform.rooms
        if rooms in self._wanted:
            yield from self._check(rooms, "the list of groups")
            if is_true(self._setting(f"{prefix}_GUEST_MODE")[0]):
                yield f"{self._setting(f'{prefix}_GUEST_MODE')[1]} beats the list of groups"
        for ending, rule in (("DM_POLICY", "dmPolicy"), ("GROUP_POLICY", "groupPolicy")):
            yield from self._check(f"{prefix}_{ending}", rule)
        if mention := self._wanted.get(f"{prefix}_REQUIRE_MENTION"):
            value, where = self._setting(f"{prefix}_REQUIRE_MENTION")
            if value is None or is_true(value) != is_true(mention):
                yield f"{where} beats requireMention"
            for ending in _FREE if is_true(mention) else ():
                value, where = self._setting(name := f"{prefix}_{ending}")
                if _as_set(value) - _as_set(self._wanted.get(name)):
                    yield f"{where} beats requireMention"
        if "FEISHU_GROUP_POLICY" in self._wanted:
            for key in filter(self._extra.get, ("default_group_policy", "group_rules")):
                yield f"{self._where(key)} beats groupPolicy"
        yield from self._check_senders()
        if self._platform.has_policies or self._platform.name == "qqbot":
            yield from self._check_own_groups()

    def _check_own_groups(self) -> Iterator[str]:
        """Where no senders are listed, Hermes trusts an adapter that has a list of groups."""
        name = f"{self._platform.prefix}_GROUP_POLICY"
        if _as_set(self._setting(name)[0]) != {"allowlist"}:
            return
        key = next(filter(self._extra.get, _GROUP_KEYS), _GROUP_KEYS[0])
        variable = _GROUP_VARIABLES.get(self._platform.name, "")
        if not (self._extra.get(key) or self._variables.get(variable)):
            return
        where = self._sources.of_key(self._platform, key) or self._sources.of_variable(
            self._platform, variable or key
        )
        if not (self._access.everyone or self._access.senders):
            yield f"{where}: Hermes admits everyone in some groups"
        elif self._wanted.get(name) == "allowlist":
            yield f"{where} beats the list of groups"

    def _check(self, variable: str, rule: str) -> Iterator[str]:
        if variable in self._wanted:
            value, where = self._setting(variable)
            if _as_set(value) != _as_set(self._wanted[variable]):
                yield f"{where} beats {rule}"

    def _check_senders(self) -> Iterator[str]:
        name, access = self._platform.name, self._access
        if name == "qqbot" and self._extra.get("dm_policy", "pairing") != "pairing":
            yield f"{self._where('dm_policy')} beats dmPolicy"
        key = _OWN_LISTS.get(name, "")
        listed = _as_set(self._extra.get(key))
        is_used = listed or (name == "telegram" and self._extra.get(key) is not None)
        if name == "wecom" and self._wanted.get("WECOM_DM_POLICY") != "allowlist":
            return
        if is_used and "*" not in listed and (access.everyone or _as_set(access.senders) - listed):
            yield f"{self._where(key)}: Hermes refuses someone whom the payload admits"

    def _setting(self, variable: str) -> tuple[Any, str]:
        """The value that the adapter will use, and where that is written."""
        key = variable.removeprefix(f"{self._platform.prefix}_").lower()
        wins = variable in _VARIABLE_WINS or (
            self._prefers_variables and self._variables.get(variable)
        )
        value = None if wins else self._extra.get(key)
        if value is not None and (value or not key.endswith("_policy")):
            return value, self._where(key)
        return self._variables.get(variable), self._sources.of_variable(self._platform, variable)

    def _where(self, key: str) -> str:
        return self._sources.of_key(self._platform, key) or f"the setting {key}"


def _as_set(value: Any) -> set[str]:
    items = value if isinstance(value, list) else str("" if value is None else value).split(",")
    return {str(item).strip().lower() for item in items} - {""}
