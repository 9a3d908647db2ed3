"""Starts a ClawManager binary on loopback, with every service that it needs."""

import getpass
import json
import secrets
import ssl
import subprocess
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import trustme

from mock_server.launch import AgentProcess, clean_environment
from tests.live.kubelet import Kubelet
from tests.live.user import User
from tests.support import is_listening, wait_for
from tests.support.real_hermes import FakeLlm
from tests.support.shared_python import open_folder

LOGIN = ("admin", "admin123")  # What the server's first migration creates.
# The network namespace is ours alone, so each service can have its usual port.
_MYSQL, _REDIS, _MINIO, _ETCD, _KUBE, _SERVER = 3306, 6379, 9000, 2379, 6443, 9001


class Cluster:
    """Its kubelet is a stand-in. `node.cluster` has one with a real node."""

    url = f"http://127.0.0.1:{_SERVER}"
    address = "127.0.0.1"
    """Where pods reach its services."""
    pro_image = "hermes-pro"

    def __init__(self, binary, folder):
        self._binary = binary
        self._folder = folder
        self._password = secrets.token_hex(16)
        self._stack = ExitStack()

    def __enter__(self):
        # The server is also an open proxy, and Hermes would call its chat services.
        routes = Path("/proc/net/route").read_text().splitlines()[1:]
        assert not routes, "a binary is run only in a network namespace of its own; use ./dev live"
        with ExitStack() as self._stack:
            self._prepare()
            self._start_storage()
            self._start_kubernetes()
            self.pool_env = {
                "CLAWMANAGER_BACKEND_URL": self.url,
                "RUNTIME_AGENT_CONTROL_TOKEN": secrets.token_hex(16),
                "RUNTIME_AGENT_REPORT_TOKEN": secrets.token_hex(16),
                "RUNTIME_WORKSPACE_ROOT": str(self.workspaces),
            }
            self.kube.post("/api/v1/namespaces", json={"metadata": {"name": "clawmanager-system"}})
            self._start_node()
            self._start_server()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exc_info):
        self._stack.close()

    def restart_server(self, meanwhile):
        self._server.stop(patience=15)
        meanwhile()
        self._server.start()
        self._wait_for_port(self._server, _SERVER)

    def _prepare(self):
        self.workspaces = self._stack.enter_context(open_folder())

    def _api_server_options(self):
        return {
            "service-cluster-ip-range": "127.96.0.0/16",
            "disable-admission-plugins": "ServiceAccount,StorageObjectInUseProtection",
        }

    def _start_node(self):
        # The server makes a Deployment. These controllers make its pod, and delete it again.
        self._start_controller(
            "kube-controller-manager", "--controllers=deployment,replicaset,garbagecollector"
        )
        self.kubelet = self._stack.enter_context(Kubelet(self.kube, self._folder / "pods"))

    def _server_settings(self):
        return {
            "SERVER_ADDRESS": f"127.0.0.1:{_SERVER}",
            "CLAWMANAGER_LEADER_ELECTION": "false",
            "CLAWMANAGER_AGENT_CONTROL_BASE_URL": self.url,
            "CLAWMANAGER_LLM_GATEWAY_BASE_URL": f"{self.url}/api/v1/gateway/llm",
            "CLAWMANAGER_EGRESS_PROXY_URL": self.url,
        }

    def _start_storage(self):
        mysqld = ["mysqld", "--no-defaults", f"--datadir={self._folder}/mysql"]
        mysqld.append(f"--user={getpass.getuser()}")
        subprocess.run([*mysqld, "--initialize-insecure"], check=True, capture_output=True)
        script = self._folder / "init.sql"
        script.write_text(
            "CREATE DATABASE clawmanager CHARACTER SET utf8mb4;\n"
            f"ALTER USER root@localhost IDENTIFIED BY '{self._password}';\n"
        )
        mysqld += ["--bind-address=127.0.0.1", "--mysqlx=off", "--socket=mysql.sock"]
        self._start([*mysqld, f"--init-file={script}"], _MYSQL)
        redis = ["redis-server", "--bind", *{"127.0.0.1", self.address}, "--protected-mode", "no"]
        self._start([*redis, "--save", ""], _REDIS)
        minio = ["minio", "server", "--address", f"127.0.0.1:{_MINIO}", "--console-address"]
        minio += ["127.0.0.1:9002", f"{self._folder}/minio"]
        login = {"MINIO_ROOT_USER": "live", "MINIO_ROOT_PASSWORD": self._password}
        self._start(minio, _MINIO, {**login, "MINIO_UPDATE": "off"})

    def _start_kubernetes(self):
        folder, authority = self._folder, trustme.CA()
        certificate = authority.issue_cert(self.address)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        certificate.private_key_pem.write_to_path(folder / "key.pem")
        (folder / "tokens.csv").write_text(f"{self._password},admin,admin,system:masters\n")
        url = f"https://{self.address}:{_KUBE}"
        config = {
            "current-context": "live",
            "contexts": [{"name": "live", "context": {"cluster": "live", "user": "live"}}],
            "users": [{"name": "live", "user": {"token": self._password}}],
            "clusters": [
                {"name": "live", "cluster": {"server": url, "certificate-authority": "ca.pem"}}
            ],
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        self._start(["etcd", f"--data-dir={folder}/etcd"], _ETCD)  # It defaults to loopback.
        options = {
            "etcd-servers": f"http://127.0.0.1:{_ETCD}",
            "bind-address": self.address,
            "advertise-address": self.address,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": folder / "cert.pem",
            "tls-private-key-file": folder / "key.pem",
            "token-auth-file": folder / "tokens.csv",
            "service-account-issuer": url,
            "service-account-key-file": folder / "key.pem",
            "service-account-signing-key-file": folder / "key.pem",
            **self._api_server_options(),
        }
        self._start(["kube-apiserver", *(f"--{k}={v}" for k, v in options.items())], None)
        self.kube = kube = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {self._password}"},
            verify=ssl.create_default_context(cafile=folder / "ca.pem"),
            trust_env=False,
            timeout=30,
        )
        self._stack.enter_context(kube)

        def is_ready():
            with suppress(httpx.ConnectError):
                return kube.get("/readyz").is_success

        wait_for(is_ready, "the Kubernetes API server", 120, interval=0.25)

    def _start_controller(self, program, *options):
        common = [f"--kubeconfig={self._folder}/kubeconfig", "--leader-elect=false"]
        self._start([program, *common, "--secure-port=0", *options], None)

    def _start_server(self):
        scanner = ThreadingHTTPServer(("127.0.0.1", 0), _Scanner)
        threading.Thread(target=scanner.serve_forever, daemon=True).start()
        self.model = FakeLlm()
        for stand_in in (scanner, self.model):
            self._stack.enter_context(stand_in)
            self._stack.callback(stand_in.shutdown)
        env = {
            **self._server_settings(),
            "JWT_SECRET": self._password,
            "DB_HOST": "127.0.0.1",
            "DB_USER": "root",
            "DB_PASSWORD": self._password,
            "DB_NAME": "clawmanager",
            "PLATFORM_REDIS_URL": f"redis://127.0.0.1:{_REDIS}/0",
            "OBJECT_STORAGE_ENDPOINT": f"127.0.0.1:{_MINIO}",
            "OBJECT_STORAGE_ACCESS_KEY": "live",
            "OBJECT_STORAGE_SECRET_KEY": self._password,
            "OBJECT_STORAGE_BUCKET": "skills",
            "K8S_MODE": "outofcluster",
            "KUBECONFIG": f"{self._folder}/kubeconfig",
            **{k: v for k, v in self.pool_env.items() if k.startswith("RUNTIME_")},
            "SKILL_SCANNER_ENABLED": "true",
            "SKILL_SCANNER_BASE_URL": f"http://127.0.0.1:{scanner.server_port}",
        }
        self._server = self._start([self._binary], _SERVER, env)
        model = {
            "display_name": "stand-in",
            "provider_type": "openai-compatible",
            "base_url": self.model.url,
            "provider_model_name": "stand-in",
            "api_key": "none",
            "is_active": True,
            "is_secure": True,  # Hermes's system prompt trips the gateway's risk rules.
        }
        admin = User(self.url, *LOGIN)
        admin.call("PUT", "/admin/models", json=model)
        admin.close()

    def _start(self, command, port, env=None):
        log = self._folder / f"{Path(command[0]).name}.log"
        whole = {**clean_environment(), "HOME": str(self._folder), **(env or {})}
        # The server would read a config file from the folder that it starts in.
        in_folder = ["env", f"--chdir={self._folder}", *map(str, command)]
        process = self._stack.enter_context(AgentProcess(in_folder, whole, log))
        if port:
            self._wait_for_port(process, port)
        return process

    def _wait_for_port(self, process, port):
        def listens():
            assert process.exit_code is None, (
                f"{process.log.stem} ended:\n{process.output()[-3000:]}"
            )
            return is_listening(port)

        wait_for(listens, f"{process.log.stem} to listen", 120, interval=0.25)


class _Scanner(BaseHTTPRequestHandler):
    """Finds no risk in any skill."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"is_safe": true}')
