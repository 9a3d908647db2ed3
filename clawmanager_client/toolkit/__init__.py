"""What any runtime needs to edit a user's files, keep state and run a process."""

from typing import TYPE_CHECKING

from clawmanager_client._base.lazy import lazy_exports

if TYPE_CHECKING:
    from clawmanager_client._base.state_file import StateFile as StateFile
    from clawmanager_client._base.storage import file_lock as file_lock
    from clawmanager_client._base.text import mask_secrets as mask_secrets
    from clawmanager_client._base.text import register_secrets as register_secrets
    from clawmanager_client._base.variables import Variables as Variables
    from clawmanager_client.toolkit._cached_file import CachedFile as CachedFile
    from clawmanager_client.toolkit._env_file import EnvFile as EnvFile
    from clawmanager_client.toolkit._finding import Finding as Finding
    from clawmanager_client.toolkit._json_file import JsonFile as JsonFile
    from clawmanager_client.toolkit._managed_keys import ManagedKeys as ManagedKeys
    from clawmanager_client.toolkit._managed_keys import ManagedValue as ManagedValue
    from clawmanager_client.toolkit._pod_gateway import PodGateway as PodGateway
    from clawmanager_client.toolkit._process import Process as Process
    from clawmanager_client.toolkit._process import ProcessId as ProcessId
    from clawmanager_client.toolkit._process import is_listening as is_listening
    from clawmanager_client.toolkit._s6 import S6Service as S6Service
    from clawmanager_client.toolkit._user_file import FileError as FileError
    from clawmanager_client.toolkit._user_file import UserFile as UserFile
    from clawmanager_client.toolkit._webhook import post_webhook as post_webhook
    from clawmanager_client.toolkit._yaml_file import YamlFile as YamlFile
else:
    __all__, __getattr__ = lazy_exports(
        __name__,
        {
            "_base.state_file": "StateFile",
            "_base.storage": "file_lock",
            "_base.text": "mask_secrets register_secrets",
            "_base.variables": "Variables",
            "toolkit._cached_file": "CachedFile",
            "toolkit._env_file": "EnvFile",
            "toolkit._finding": "Finding",
            "toolkit._json_file": "JsonFile",
            "toolkit._managed_keys": "ManagedKeys ManagedValue",
            "toolkit._pod_gateway": "PodGateway",
            "toolkit._process": "Process ProcessId is_listening",
            "toolkit._s6": "S6Service",
            "toolkit._user_file": "FileError UserFile",
            "toolkit._webhook": "post_webhook",
            "toolkit._yaml_file": "YamlFile",
        },
    )
