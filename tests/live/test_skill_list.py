"""The page's list of skills is true. Each test also checks that the library is untouched."""

import shutil

from clawmanager_client import content_md5
from tests.support import real_hermes, write_skill


def test_an_attach_survives_a_detach_that_is_queued_before_it(user, create):
    old, new = (user.import_skill(user.name(word)) for word in ("old", "new"))
    page = create(skills=[old])
    page.detach(old)
    page.attach(new)
    page.settle()
    page.wait_listed(new["name"])


def test_a_skill_can_be_detached_and_attached_again_at_once(user, create):
    skill = user.import_skill(user.name("weather"))
    page = create(skills=[skill])
    for _ in range(2):
        page.detach(skill)
        page.attach(skill)
    page.settle()
    page.wait_listed(skill["name"])
    assert {c["status"] for c in page.commands() if "install" in c["command_type"]} == {"succeeded"}
    assert page.commands("install_skill")[0]["result"]["status"] == "installed"


def test_a_folder_that_is_away_stays_and_one_that_is_deleted_leaves(platform, user, create):
    library, removed = (user.import_skill(user.name(word)) for word in ("library", "removed"))
    page = create(skills=[library, removed])
    container, away, deleted = platform.container(page), user.name("away"), user.name("deleted")
    for name in (away, deleted):
        page.wait_collected(write_skill(container.skills / name))
    before = {row["skill"]["name"]: row["skill_id"] for row in page.own_rows()}
    count = page.runtime()["summary"]["skill_count"]

    aside = container.home / "aside"
    aside.mkdir()
    for name in (library["name"], away):
        (container.skills / name).rename(aside / name)
    page.wait(lambda: page.runtime()["summary"]["skill_count"] == count - 2, "the agent to notice")
    page.detach(removed)
    page.settle()
    for folder in list(aside.iterdir()):
        folder.rename(container.skills / folder.name)
    assert not (container.skills / removed["name"]).exists()

    shutil.rmtree(container.skills / deleted)
    page.wait_listed(library["name"], away, timeout=30)
    assert {row["skill_id"] for row in page.own_rows()} == {library["id"], before[away]}

    # Its row is gone for good, so it comes back as another.
    row = page.wait_collected(write_skill(container.skills / deleted))
    assert deleted in row["skill"]["name"]


def test_a_local_namesake_gets_one_row_and_spares_the_library(platform, user, create):
    skill = user.import_skill(user.name("report"))
    page = create()
    container = platform.container(page)
    folder = container.skills / skill["name"]
    rows = []
    for draft in range(3):
        rows.append(page.wait_collected(write_skill(folder, f"Mine, draft {draft}.")))
        page.settle()  # Under the library's name, it looks collected before it is.
    container.agent.stop()
    container.start_agent()
    page.run("health-check")
    page.wait_listed(skill["name"])
    # July's server makes it a skill of its own. August's files it under the library's.
    (number,) = {row["skill_id"] for row in (*rows[1:], *page.own_rows())}
    assert (number != skill["id"]) == platform.is_july

    page.attach(skill)
    page.settle()
    assert [row["skill_id"] for row in page.own_rows()] == [skill["id"]]


def test_an_edited_copy_spares_a_library_that_has_moved_on(platform, user, create):
    skill = user.import_skill(user.name("weather"))
    page = create(skills=[skill])
    folder = platform.container(page).skills / skill["name"]
    user.import_skill(skill["name"], "Version 2.")
    md5 = content_md5(write_skill(folder, "Edited."))

    def collected():
        commands = page.commands("collect_skill_package")
        return [c for c in commands if c["payload"]["content_md5"] == md5 and "finished_at" in c]

    assert page.wait(collected, "the collect to end")[0]["status"] == "succeeded"
    page.wait_listed(skill["name"])
    assert [(r["skill_id"], r["observed_hash"]) for r in page.own_rows()] == [(skill["id"], md5)]


def test_a_bundled_skill_makes_way_for_the_librarys_of_its_name(platform, user, create_either):
    page, home = create_either()
    bundled = {"arxiv": home / "skills/research/arxiv", "dogfood": home / "skills/dogfood"}
    md5s = {page.row_of(folder)["observed_hash"] for folder in bundled.values()}
    skills = [user.import_skill(name) for name in bundled]
    for skill in skills:
        assert skill["source_type"] == "uploaded"
        page.attach(skill)
    page.settle()

    def only_the_librarys_are_listed():
        listed = {row.get("observed_hash"): row["skill_id"] for row in page.rows()}
        return md5s.isdisjoint(listed) and all(
            listed.get(s["content_md5"]) == s["id"] for s in skills
        )

    page.wait(only_the_librarys_are_listed, "the library's skills to take their place")
    assert not bundled["arxiv"].exists()
    if platform.is_real:
        assert real_hermes.loads(home, *bundled) == list(bundled)
    page.detach(skills[0])
    page.detach(skills[1])
    page.wait(
        lambda: all(f.exists() and content_md5(f) in md5s for f in bundled.values()),
        "the bundled skills to come back",
    )
    page.row_of(bundled["arxiv"])


def test_an_all_chinese_name_is_collected_as_one_row(platform, user, create):
    page = create()
    folder = platform.container(page).skills / "天气"
    for text in ("晴", "雨"):
        page.wait_collected(write_skill(folder, f"{text} {user.tag}"))
        page.settle()
        assert [row["skill"]["name"] for row in page.rows()].count("天气") == 1


def test_a_package_that_the_server_refuses_ends_the_command(platform, user, create):
    page = create()
    folder = platform.container(page).skills / user.name("json-only")
    folder.mkdir()
    (folder / "skill.json").write_text(f'{{"name": "{folder.name}"}}')

    def failed():
        return [c for c in page.commands("collect_skill_package") if c["status"] == "failed"]

    assert "must contain SKILL.md" in page.wait(failed, "a failure", 30)[0]["error_message"]
    page.wait_listed(folder.name)
