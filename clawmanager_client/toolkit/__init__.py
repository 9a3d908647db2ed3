"""What any runtime needs to edit a user's files, keep state and run a process."""

from typing import TYPE_CHECKING

from clawmanager_client._base.lazy import lazy_exports

if TYPE_CHECKING:
    from clawmanager_client._base.state_file import StateFile
    from clawmanager_client._base.storage import file_lock
    from clawmanager_client._base.text import mask_secrets, register_secrets
    from clawmanager_client._base.variables import Variables
    from clawmanager_client.toolkit._cached_file import CachedFile
    from clawmanager_client.toolkit._env_file import EnvFile
    from clawmanager_client.toolkit._finding import Finding
    from clawmanager_client.toolkit._json_file import JsonFile
    from clawmanager_client.toolkit._managed_keys import ManagedKeys, ManagedValue
    from clawmanager_client.toolkit._pod_gateway import PodGateway
    from clawmanager_client.toolkit._process import Process, ProcessId, is_listening
    from clawmanager_client.toolkit._s6 import S6Service
    from clawmanager_client.toolkit._user_file import FileError, UserFile
    from clawmanager_client.toolkit._webhook import post_webhook
    from clawmanager_client.toolkit._yaml_file import YamlFile
else:
    __getattr__ = lazy_exports(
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

__all__ = [
    "CachedFile",
    "EnvFile",
    "FileError",
    "Finding",
    "JsonFile",
    "ManagedKeys",
    "ManagedValue",
    "PodGateway",
    "Process",
    "ProcessId",
    "S6Service",
    "StateFile",
    "UserFile",
    "Variables",
    "YamlFile",
    "file_lock",
    "is_listening",
    "mask_secrets",
    "post_webhook",
    "register_secrets",
]
