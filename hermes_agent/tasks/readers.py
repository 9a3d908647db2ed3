"""Chooses the chat that gets an announcement which names none."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from clawmanager_client.toolkit import CachedFile, FileError, JsonFile, StateFile
from hermes_agent.config.channels import MappedChannel
from hermes_agent.config.pairing import approved_file
from hermes_agent.config.platforms import PLATFORMS, Platform, is_true
from hermes_agent.config.values import read_variables


@dataclass(frozen=True)
class _Chat:
    """A direct chat. One with no ids says that several wrote, and nobody knows who was first."""

    platform: str
    chat_id: str
    user_id: str
    used_at: str


class Readers:
    """In order: the last sender who is listed or paired, the channel's home chat, the first person
    who wrote to an open bot, and a home chat that was set in Hermes. Of the last two, the earlier.
    """

    def __init__(self, home: Path, state_dir: Path, instance_id: int | None) -> None:
        self._home = home
        self._variables = CachedFile(home / ".env", read_variables)
        self._chats = CachedFile(home / "sessions/sessions.json", _read_chats)
        owner = {"instance_id": instance_id} if instance_id else None
        # By platform. Hermes forgets who wrote first, and in time forgets an idle chat.
        self._file = StateFile(state_dir / "readers.json", owner)
        self._known = self._file.load(lambda data: {k: _Chat(**data[k]) for k in data}) or {}

    def choose(self, channels: Mapping[str, MappedChannel]) -> list[dict[str, str]]:
        """Each as the `origin` of a job, the best first."""
        env = self._variables.get()
        injected = {c.platform.name: c for c in channels.values() if c.platform and c.variables}
        trusted, first_writers, chosen_homes, other_homes = (list[_Chat]() for _ in range(4))
        for platform in (p for p in PLATFORMS.values() if p.knows_senders and p.is_set_up(env)):
            channel = injected.get(platform.name)
            last, first = self._choose_on(platform, channel.access.named if channel else ())
            trusted += [last] if last else []
            first_writers += [first] if first else []
            if home := env.get(platform.home or ""):
                is_chosen = channel and platform.home in channel.variables
                homes = chosen_homes if is_chosen else other_homes
                homes.append(_Chat(platform.name, home, "", ""))
        known = {chat.platform: chat for chat in (*trusted, *first_writers)}
        if env and known != self._known:  # An unreadable `.env` says nothing.
            self._known = known
            self._file.save_eventually({name: asdict(chat) for name, chat in known.items()})
        trusted.sort(key=lambda chat: chat.used_at, reverse=True)
        chats = (*trusted, *chosen_homes, *first_writers, *other_homes)
        return [
            {"platform": chat.platform, "chat_id": chat.chat_id} for chat in chats if chat.chat_id
        ]

    def _choose_on(
        self, platform: Platform, named: Collection[str]
    ) -> tuple[_Chat | None, _Chat | None]:
        """The last trusted chat, or else an open bot's first."""
        env, known = self._variables.get(), self._known.get(platform.name)
        chats = [chat for chat in self._chats.get() if chat.platform == platform.name]
        if not (chats or known):
            return None, None
        prefixes = platform.prefix, "GATEWAY"
        listed = ",".join(env.get(f"{prefix}_ALLOWED_USERS", "") for prefix in prefixes)
        admitted = {*named, *map(str.strip, listed.split(",")), *self._paired(platform)} - {""}
        trusted = [
            chat
            for chat in filter(None, (*chats, known))
            if not admitted.isdisjoint((chat.user_id, chat.user_id.partition("@")[0]))
        ]
        if trusted:
            return max(trusted, key=lambda chat: chat.used_at), None
        is_open = "*" in admitted or any(is_true(env.get(f"{p}_ALLOW_ALL_USERS")) for p in prefixes)
        if not is_open or admitted - {"*"}:  # Where someone is named, nobody else is the owner.
            return None, None
        if known or env.get(platform.home or ""):
            return None, known
        is_alone = len({chat.user_id for chat in chats}) == 1
        return None, chats[0] if is_alone else _Chat(platform.name, "", "", "")

    def _paired(self, platform: Platform) -> Collection[str]:
        return CachedFile[dict[str, Any]](approved_file(self._home, platform)).get()


def _read_chats(path: Path) -> list[_Chat]:
    with suppress(FileError):
        return list(_direct_chats(JsonFile(path).get(()) or {}))
    return []


def _direct_chats(sessions: Mapping[str, Any]) -> Iterator[_Chat]:
    for session in sessions.values():
        origin = session.get("origin") if isinstance(session, dict) else None
        if isinstance(origin, dict) and origin.get("chat_type") == "dm":
            ids = [str(origin.get(name) or "") for name in ("platform", "chat_id", "user_id")]
            if all(ids):
                yield _Chat(ids[0], ids[1], ids[2], str(session.get("updated_at")))
