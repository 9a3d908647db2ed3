import pytest

from clawmanager_client import Settings, SettingsError

GOOD = {
    "CLAWMANAGER_AGENT_BASE_URL": "http://host:9001",
    "CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN": "agt_boot_x",
    "CLAWMANAGER_AGENT_INSTANCE_ID": "123",
    "CLAWMANAGER_AGENT_PERSISTENT_DIR": "/config/.hermes",
}


def with_url(url, **env):
    return Settings.from_env({**GOOD, "CLAWMANAGER_AGENT_BASE_URL": url, **env})


@pytest.mark.parametrize("form", [" {} ", "{}\r\n", '"{}"', "'{}'"])
def test_values_as_people_type_them(form):
    typed = {name: form.format(value) for name, value in GOOD.items()}
    assert Settings.from_env(typed) == Settings.from_env(GOOD)


@pytest.mark.parametrize("prefix", ["", "/claw"])
@pytest.mark.parametrize("suffix", ["", "/", "/api/v1/agent", "/api/v1/agent/"])
def test_base_urls(prefix, suffix):
    assert with_url(f"https://host{prefix}{suffix}").base_url == f"https://host{prefix}"


@pytest.mark.parametrize(
    "url",
    [
        "host:9001",
        "ftp://host",
        "http://",
        "http://a b",
        "http://h:99999",
        "http://u:p@h",
        "http://h?x",
        "http://[::1",
    ],
)
def test_bad_base_urls(url):
    with pytest.raises(SettingsError, match="CLAWMANAGER_AGENT_BASE_URL"):
        with_url(url)


def test_every_bad_variable_is_named_and_none_is_quoted():
    bad = dict.fromkeys(
        ("BOOTSTRAP_TOKEN", "INSTANCE_ID", "PROTOCOL_VERSION", "DISK_LIMIT_BYTES"), "hush hush"
    )
    with pytest.raises(SettingsError) as caught:
        Settings.from_env({f"CLAWMANAGER_AGENT_{name}": value for name, value in bad.items()})
    assert all(name in str(caught.value) for name in (*bad, "BASE_URL", "PERSISTENT_DIR"))
    assert "hush" not in str(caught.value)
    assert "agt_boot" not in repr(Settings.from_env(GOOD))


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("*", "a.example", True),
        ("A.Example", "a.example", True),
        ("example", "a.example", True),
        (".cluster.local", "x.svc.cluster.local", True),
        ("*.cluster.local", "x.svc.cluster.local", True),
        ("luster.local", "x.svc.cluster.local", False),
        (".svc", "x.svc.cluster.local", False),
        ("a.example:9001", "a.example:9001", True),
        ("a.example:9002", "a.example:9001", False),
        ("10.0.0.0/8", "10.43.0.7", True),
        ("10.42.*", "10.42.0.7", True),
        ("10.0.0.0/16", "10.43.0.7", False),
        ("127.0.0.0/8,[::1],fd00::/8", "127.0.0.1", True),
        ("127.0.0.0/8,[::1],fd00::/8", "[::1]:9001", True),
        ("127.0.0.0/8, [::1] ,fd00::/8", "[fd12::7]", True),
        ("127.0.0.0/8,[::1],fd00::/8", "a.example", False),
        ("", "a.example", False),
    ],
)
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_proxy_choice(no_proxy, host, direct, case):
    env = {
        case("http_proxy"): "proxy:3128",
        case("https_proxy"): "http://tls:1",
        case("no_proxy"): no_proxy,
    }
    assert with_url(f"http://{host}", **env).proxy == (None if direct else "http://proxy:3128")
    assert with_url(f"https://{host}", **env).proxy == (None if direct else "http://tls:1")


def test_a_proxy_that_cannot_be_used_is_named():
    with pytest.raises(SettingsError, match="HTTP_PROXY must be"):
        with_url("http://host", HTTP_PROXY="socks5://proxy:1080")
