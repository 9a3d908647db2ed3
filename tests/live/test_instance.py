"""An instance from its creation on, as its page shows it."""

import sys

import pytest

from tests.support import real_hermes, write_skill

TELEGRAM = {"botToken": "123456:" + "t" * 35, "dmPolicy": "allowlist", "allowFrom": ["42"]}


def test_it_comes_online_with_two_skills_and_a_channel(user, create):
    skills = [user.import_skill(user.name(word)) for word in ("weather", "notes")]
    page = create(skills=skills, resources=[user.add_channel("telegram", TELEGRAM)])
    page.wait_listed(*(skill["name"] for skill in skills))
    assert {(row["skill_id"], row["observed_hash"]) for row in page.own_rows()} == {
        (skill["id"], skill["content_md5"]) for skill in skills
    }
    assert page.details()["agent"]["status"] == "online"
    assert page.runtime()["summary"]["channel_count"] == 1
    health = page.run("health-check")["result"]["health"]
    assert (health["bootstrap_config"], health["skills"], health["agent"]) == ("ok", "ok", "ok")
    assert TELEGRAM["botToken"] not in str(page.details())


def test_hermes_loads_the_skills_and_chats_through_the_gateway(platform, user, create):
    if not platform.is_real:
        pytest.skip("the mock has no LLM gateway")
    skill = user.import_skill(user.name("weather"))
    container = platform.container(page := create(skills=[skill]))
    assert real_hermes.loads(container.home, skill["name"], "arxiv") == [skill["name"], "arxiv"]
    for _ in range(2):
        assert "pong" in real_hermes.run(container.home, "hermes", "chat", "-Q", "-q", "ping")
    if not platform.is_july:  # That one does not count by session.
        usage = user.call("GET", f"{page.path}/session-usage")["items"]
        assert len({item["session_id"] for item in usage} - {"agent:hermes:main"}) == 2


def test_the_governance_page_knows_the_provider(platform, create_either):
    def status():
        return page.details().get("llm_governance", {}).get("config_status")

    page, home = create_either()
    if platform.is_july:  # It has no such page.
        assert status() is None
        return
    page.wait(lambda: status() == "gateway", "the gateway to be known")
    config = home / "config.yaml"
    config.write_text(config.read_text().replace('provider: "clawmanager"', "provider: anthropic"))
    page.wait(lambda: status() == "external", "the user's own provider to be known")


def test_the_page_gets_the_metrics_that_it_reads(create):
    page = create()

    def sample():
        info = page.runtime()["system_info"]
        return "usage_percent" in info["cpu"] and "used_bytes" in info["disk"] and info

    info = page.wait(sample, "a whole sample")
    assert 0 <= info["cpu"]["usage_percent"] <= 100
    for part in (info["memory"], info["disk"]):
        assert 0 < part["used_bytes"] < part["total_bytes"]


def test_the_metrics_follow_the_containers_use_of_its_limits(platform, create):
    page = create()
    container = platform.container(page)
    if not container.has_limits:
        pytest.skip("the container has no cgroup here")

    def figure(part, name="used_bytes"):
        return page.runtime()["system_info"][part].get(name, 0)

    page.wait(lambda: 0 < figure("cpu", "usage_percent") < 30, "a quiet container")
    memory, disk = figure("memory"), figure("disk")
    assert (figure("cpu", "cores"), figure("memory", "total_bytes")) == (1, 2 << 30)
    # The file fills the page cache, which must not count.
    work = "open('.hermes/big', 'wb').write(bytes(900 << 20)); held = b'x' * (300 << 20)"
    script = f"import os; os.chdir(os.environ['HOME']); {work}\nwhile True: pass"
    container.spawn([sys.executable, "-c", script], "work")
    page.wait(lambda: figure("disk") > disk + (890 << 20), "the file to count", 300)
    page.wait(lambda: figure("cpu", "usage_percent") > 80, "the one core to be in use")
    page.wait(lambda: 250 << 20 < figure("memory") - memory < 500 << 20, "300 MB more memory")


def test_a_restart_of_the_agent_loses_nothing(platform, user, create):
    first, second = (user.import_skill(user.name(word)) for word in ("first", "second"))
    page = create(skills=[first])
    container, local = platform.container(page), user.name("local")
    page.wait_collected(write_skill(container.skills / local))
    before = {row["skill_id"] for row in page.rows()}
    container.agent.stop()
    page.attach(second)
    container.start_agent()
    page.wait_listed(first["name"], second["name"], local)
    page.settle()
    assert {row["skill_id"] for row in page.rows()} == before | {second["id"]}


def test_a_restart_of_the_server_loses_nothing(platform, user, create):
    skill = user.import_skill(user.name("weather"))
    page = create(skills=[skill])
    container, local = platform.container(page), user.name("local")
    before = {row["skill_id"] for row in page.rows()}

    def while_it_is_down():
        write_skill(container.skills / local)
        page.wait(lambda: "; retrying" in container.agent.output(), "the agent to miss it")

    platform.restart_server(while_it_is_down)
    page.wait_collected(container.skills / local)
    page.wait_listed(skill["name"], local)
    assert {row["skill_id"] for row in page.rows()} > before


def test_a_restart_of_the_instance_keeps_its_volume(platform, user, create):
    if not platform.is_real:
        pytest.skip("the mock restarts no container")
    page = create()
    before = platform.container(page)
    folder = write_skill(before.skills / user.name("mine"), user.tag)
    user.call("POST", f"{page.path}/restart")
    page.wait(lambda: platform.container(page) is not before, "its new pod")
    assert page.run("health-check")["status"] == "succeeded"
    assert platform.container(page).skills / folder.name == folder
    page.row_of(folder)
