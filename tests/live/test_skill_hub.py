"""The Skill Hub's buttons, on Pro and on Lite. July's server has none of them."""

import shutil

from clawmanager_client import content_md5
from tests.live.lite_pod import give_to_owner
from tests.support import write_skill


def press(page, button, row, **body):
    """The page asks the user to try again while the server still waits for the package."""

    def answered():
        reply = page.press(button, row, **body)
        assert reply.is_success or "skill_package_pending" in reply.text, reply.text
        return reply.is_success and reply.json()["data"]

    return page.wait(answered, button)


def test_install_edit_restore_and_save_back(platform, user, create_either):
    skill = user.import_skill(user.name("weather"), **{".env.example": "KEY="})
    page, home = create_either()
    install = f"/skill-hub/skills/{skill['id']}/install"
    reply = user.request("POST", install, json={"instance_id": page.id})
    assert reply.is_success != platform.is_july
    if platform.is_july:
        return
    folder = home / "skills" / skill["name"]

    def wait_pristine():
        page.wait((folder / ".env.example").exists, "the whole package")
        page.settle()
        page.wait(lambda: content_md5(folder) == skill["content_md5"], "the library's version")
        page.wait_listed(skill["name"])
        assert not page.row_of(folder)["content_diverged"]

    def edit(text):
        write_skill(folder, f"{text} {user.tag}")
        row = page.row_of(folder)
        assert (row["skill_id"], row["content_diverged"]) == (skill["id"], True)
        return row

    wait_pristine()
    press(page, "restore", edit("A mistake."))
    wait_pristine()
    saved = press(page, "save-back-to-library", edit("An improvement."))
    assert (saved["id"], saved["content_md5"]) == (skill["id"], content_md5(folder))
    user.imported[skill["id"]] = saved
    # In Lite, Sync takes the bundled skills' short names for good, and another test needs these.
    for bundled in ("research/arxiv", "dogfood"):
        shutil.rmtree(home / "skills" / bundled)
    user.call("POST", f"{page.path}/skills/sync")
    page.settle()
    page.wait_listed(skill["name"])
    assert not page.row_of(folder)["content_diverged"]


def test_an_own_skill_is_published_and_installed_elsewhere(platform, user, create_either, create):
    page, home = create_either()
    folder = write_skill(home / "skills/office" / user.name("notes"), user.tag)
    give_to_owner(home)
    row = page.row_of(folder)
    if platform.is_july:
        assert not page.press("import-to-library", row).is_success
        return
    skill = press(page, "import-to-library", row)
    user.created.append(f"/skills/{skill['id']}")
    user.imported[skill["id"]] = skill
    tags = user.call("GET", "/skill-hub/tags") if platform.is_real else []
    published = press(
        page, "publish-to-hub", row, tag_ids=[t["id"] for t in tags if not t.get("admin_only")][:1]
    )
    assert (published["visibility"], published["skill_key"]) == ("public", folder.name)

    other = create(skills=[skill])
    assert content_md5(platform.container(other).skills / folder.name) == content_md5(folder)
