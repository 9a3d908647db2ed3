"""The `skills serve` subcommand."""

import asyncio
import secrets
import shlex
import tempfile
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from clawmanager_client._base.terminal import say
from clawmanager_client._base.variables import Variables
from clawmanager_client.cli._tenants import built_in_folder, copy_built_in, read_soul
from clawmanager_client.skills._api.folder_bucket import FolderBucket
from clawmanager_client.skills._api.server import ApiServer
from clawmanager_client.skills._api.service import Service
from clawmanager_client.skills._model import NameClash, SkillLayout
from clawmanager_client.skills._sources.bucket import Bucket, ObjectStore

_ADMINISTRATOR_KEY = "CLAWMANAGER_SKILLS_ADMIN_KEY"
_SAMPLE = "---\nname: notes\ndescription: Takes notes.\n---\nBe brief."


def run(layout: SkillLayout, arguments: Namespace) -> int:
    env, is_trial = Variables(), arguments.trial is not None
    option = Variables({"--listen": arguments.listen})
    host, port = option.address("--listen", default="127.0.0.1:8080")
    env.problems += option.problems
    made_up = (
        "" if not is_trial or env.text(_ADMINISTRATOR_KEY, default="") else secrets.token_hex(16)
    )
    if 0 < len(key := made_up or env.token(_ADMINISTRATOR_KEY)) < 16:
        env.problems.append(f"{_ADMINISTRATOR_KEY} must have at least 16 characters")
    with ExitStack() as stack:
        bucket: ObjectStore
        if is_trial:
            folder = arguments.trial or stack.enter_context(tempfile.TemporaryDirectory())
            bucket = FolderBucket(Path(folder).absolute())
        else:
            bucket = Bucket(env)
        env.check()
        skills = None
        if source := built_in_folder(layout, arguments.folder, env):
            skills = stack.enter_context(copy_built_in(source))
        else:
            say("warning", "no built-in skills were found, so tenants get none; see --from")
        service = Service(bucket, skills, read_soul(layout, arguments.soul))
        bucket.create_if_missing()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

        def on_ready() -> None:
            say(f"the Skills API is at {url}, on {bucket.name}")
            if is_trial:
                _show_examples(service, url, made_up or f"${_ADMINISTRATOR_KEY}")

        asyncio.run(ApiServer(service, key, arguments.trust, layout.skip).run(host, port, on_ready))
    return 0


def _show_examples(service: Service, url: str, administrator_key: str) -> None:
    try:
        key = service.create_tenant("demo")
    except NameClash:
        key = service.issue_key("demo")
    tenant = f'-H "Authorization: Bearer {key.api_key.get_secret_value()}"'
    administrator = f'-H "Authorization: Bearer {administrator_key}"'
    print(
        "Try these in another terminal. Ctrl-C stops the service.",
        f"curl -X PUT {url}/v1/skills/notes {tenant} -d {shlex.quote(_SAMPLE)}",
        f"curl {url}/v1/skills {tenant}",
        f"""curl {url}/v1/tenants {administrator} -d '{{"id": "acme"}}'""",
        "",
        sep="\n\n",
        flush=True,
    )
