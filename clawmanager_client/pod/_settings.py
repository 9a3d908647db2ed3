"""What ClawManager tells a pod about itself."""

import hashlib
import socket

from clawmanager_client._base.variables import Variables
from clawmanager_client._wire.proxy import route_to
from clawmanager_client.agent._core.logs import LogOptions
from clawmanager_client.models.pod_reports import PodRegistration
from clawmanager_client.pod._local import data_dir_of
from clawmanager_client.toolkit._process import boot_id

_IDLE = "RUNTIME_GATEWAY_IDLE_SECONDS"


class PodSettings:
    def __init__(self, env: Variables, runtime_type: str, ports_each: int = 1) -> None:
        """Raises `SettingsError`."""

        def port(*names: str, default: int) -> int:
            return env.integer(*names, default=default, high=65535)

        env.choice("CLAWMANAGER_RUNTIME_TYPE", runtime_type)
        self.backend_url = url = env.url("CLAWMANAGER_BACKEND_URL")
        self.proxy, self.ca_file = route_to(url, env)
        self.page_origin = env.text("CLAWMANAGER_CONTROL_UI_ORIGIN", default=url)
        """What the server sends to a gateway as `Origin`."""
        self.control_token = env.token(
            "RUNTIME_AGENT_CONTROL_TOKEN", "CLAWMANAGER_AGENT_CONTROL_TOKEN"
        )
        self.report_token = env.token(
            "RUNTIME_AGENT_REPORT_TOKEN", "CLAWMANAGER_AGENT_REPORT_TOKEN"
        )
        usual = f":{port('CLAWMANAGER_AGENT_PORT', default=19090)}"
        self.listen_host, self.listen_port = env.address("RUNTIME_AGENT_LISTEN_ADDR", default=usual)
        public_port = port("RUNTIME_AGENT_PUBLIC_PORT", default=self.listen_port)
        self.identity = _identity(env, runtime_type, public_port)
        self.metrics_address = None
        if env.text("RUNTIME_AGENT_METRICS_ADDR", default=""):
            self.metrics_address = env.address("RUNTIME_AGENT_METRICS_ADDR", default=":9464")
        first = port("RUNTIME_GATEWAY_PORT_START", "CLAWMANAGER_GATEWAY_PORT_START", default=20000)
        last = port("RUNTIME_GATEWAY_PORT_END", "CLAWMANAGER_GATEWAY_PORT_END", default=20299)
        block = env.integer("RUNTIME_GATEWAY_PORT_BLOCK_SIZE", default=ports_each, high=100)
        if last < first + block - 1:
            env.problems.append(f"RUNTIME_GATEWAY_PORT_END must be at least {first + block - 1}")
        self.ports = port_blocks(first, last, block)
        self.capacity = min(env.integer("RUNTIME_GATEWAY_CAPACITY", default=100), len(self.ports))
        self.workspace_root = env.path("RUNTIME_WORKSPACE_ROOT", default="/workspaces")
        self.data_dir = data_dir_of(env)
        self.gateway_host = _gateway_host(env)
        self.use_cgroups = env.flag("RUNTIME_GATEWAY_CGROUPS", default=True)
        self.owns_uids = env.flag("RUNTIME_GATEWAY_OWNS_UID", default=True)
        self.failover_seconds = env.seconds("RUNTIME_AGENT_FAILOVER_WAIT", default=20)
        self.startup_seconds = env.seconds("RUNTIME_GATEWAY_STARTUP_HEALTH_TIMEOUT", default=90)
        self.stop_seconds = env.seconds("RUNTIME_GATEWAY_STOP_TIMEOUT", default=20)
        self.probe_seconds = env.seconds("RUNTIME_GATEWAY_PROBE_INTERVAL", default=5)
        self.stall_seconds = env.seconds("RUNTIME_GATEWAY_STALL_TIMEOUT", default=180)
        never_sleeps = env.text(_IDLE, default="") == "0"
        self.idle_seconds = 0 if never_sleeps else env.seconds(_IDLE, default=600)
        self.lease_seconds = env.seconds("RUNTIME_GATEWAY_LEASE", default=30)
        self.skills_seconds = env.seconds("RUNTIME_AGENT_SKILLS_REPORT_INTERVAL", default=30)
        self.logging = LogOptions.read(env)
        env.check()

    @property
    def pod_key(self) -> str:
        """It is the same after a restart of the container, and differs from any other pod's."""
        pod = self.identity
        facts = pod.namespace, pod.pod_name, pod.pod_uid, pod.agent_endpoint, boot_id()
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def port_blocks(first: int, last: int, size: int) -> range:
    """The first port of each block."""
    return range(first, last + 2 - size, size)


def _gateway_host(env: Variables) -> str:
    host = env.text("RUNTIME_GATEWAY_HOST", default="0.0.0.0")
    try:
        family = socket.AF_UNSPEC if ":" in host else socket.AF_INET
        return str(socket.getaddrinfo(host, 0, family)[0][4][0])
    except (OSError, UnicodeError):
        env.problems.append("RUNTIME_GATEWAY_HOST is no address")
        return host


def _identity(env: Variables, runtime_type: str, public_port: int) -> PodRegistration:
    address = env.text("POD_IP")
    host = f"[{address}]" if ":" in address else address
    image = env.text("CLAWMANAGER_RUNTIME_IMAGE_REF", default=f"{runtime_type}:dev")
    return PodRegistration(
        runtime_type=runtime_type,
        namespace=env.text("POD_NAMESPACE", default="default"),
        pod_name=env.text("POD_NAME", default=socket.gethostname()),
        deployment_name=env.text(
            "CLAWMANAGER_RUNTIME_DEPLOYMENT_NAME", default=f"{runtime_type}-runtime"
        ),
        image_ref=image,
        image_digest=image.partition("@")[2] or None,
        protocol_version="v2",
        pod_uid=env.text("POD_UID", default="") or None,
        pod_ip=address,
        node_name=env.text("NODE_NAME", default="") or None,
        agent_endpoint=f"http://{host}:{public_port}",
    )
