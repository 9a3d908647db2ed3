"""The live page in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from clawmanager_client import models
from mock_server.packages import make_zip
from tests.support import QUIET_BROWSER, skill_zip

expect.set_options(timeout=20_000)


@pytest.fixture
def page(clawmanager):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET_BROWSER
        )
        page, errors, urls = browser.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        page.goto(clawmanager.url)
        yield page
        browser.close()
    assert (errors, [url for url in urls if not url.startswith(clawmanager.url)]) == ([], [])


def test_install_a_skill_and_see_the_charts_move(page, world):
    expect(page.locator("#presence")).to_have_text("never seen")
    world.start()
    expect(page.locator("#presence")).to_have_text("online")
    expect(page.locator("#memory output")).to_contain_text("%")
    line = page.locator("#memory polyline")
    points = line.get_attribute("points")
    package = {"name": "wx.zip", "mimeType": "application/zip", "buffer": make_zip(skill_zip("wx"))}
    page.get_by_label("Skill zip").set_input_files(package)
    page.get_by_role("button", name="Upload and attach").click()
    expect(page.locator("#commands summary").first).to_contain_text("install_skillsucceeded")
    assert (world.skills / "wx/SKILL.md").is_file()
    expect(line).not_to_have_attribute("points", points)
    expect(page.locator("#network output")).to_contain_text("B/s")
    page.get_by_role("button", name="Detach wx").click()
    expect(page.locator("#commands summary").first).to_contain_text("uninstall_skillsucceeded")


def test_everything_by_keyboard(page, world):
    def press(name):
        for _ in range(60):
            page.keyboard.press("Tab")
            if (
                page.evaluate(
                    "document.activeElement.matches('button') && document.activeElement.textContent"
                )
                == name
            ):
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reaches {name}")

    world.start()
    press("Expire session")
    world.request("register", count=2)
    press("Queue")
    expect(page.locator("#commands")).to_contain_text("health_checksucceeded")
    press("Switch on")
    expect(page.locator("#requests")).to_contain_text("fault: status")
    press("Switch off")
    expect(page.locator("#faults")).to_be_empty()


@pytest.mark.clawmanager(check_contract=False)
def test_figures_breaches_and_text_from_an_agent(page, client):
    markup, token = (
        "<img src=x onerror=alert(1)>" * 5,
        client.register().session_token.get_secret_value(),
    )
    info = {
        "cpu": {"cores": 2, "load": {"1m": 0.5}},
        "memory": {"mem_total_bytes": 10, "mem_available_bytes": 4},
    }
    with pytest.warns(UserWarning, match="serializer"):
        client.report_state(
            system_info=models.SystemInfo.model_construct(**info),
            health={markup: markup, "leak": token},
        )
    expect(page.locator("#cpu output")).to_have_text("25.0%")
    expect(page.locator("#memory output")).to_have_text("60.0%")
    expect(page.locator("#health")).to_contain_text(markup)
    expect(page.locator("#requests")).to_contain_text(
        'Breach: system_info.cpu.load: "5m" is a required'
    )
    assert (page.locator("img").count(), token in page.content()) == (0, False)

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)
