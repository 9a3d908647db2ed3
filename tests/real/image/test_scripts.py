"""The image's scripts, where no image is needed to try them."""

import os
import shutil
import subprocess

import pytest

from tests.real.image.shell import run
from tests.real.image.stand_ins import NEW_LIST, OLD_LIST, add_services
from tests.support import ROOT
from tests.support.transfer import LITE_PROFILE, PRO_PROFILE


def test_scripts_pass_shellcheck():
    files = [path for path in (ROOT / "image").rglob("*") if path.is_file()]
    scripts = [path for path in files if path.read_bytes().startswith(b"#!")]
    assert len(scripts) == 15
    assert all(os.access(script, os.X_OK) for script in scripts)
    others = [ROOT / ".ci/run", ROOT / "tests/real/image/stand-in-init", LITE_PROFILE, PRO_PROFILE]
    subprocess.run(["shellcheck", *scripts, *others], check=True)


@pytest.mark.parametrize("layout", [OLD_LIST, NEW_LIST])
def test_our_services_join_the_list_that_the_base_uses(tmp_path, layout):
    add_services(tmp_path, layout)
    shutil.copytree(ROOT / "image/root", tmp_path, dirs_exist_ok=True)
    folder = tmp_path / "etc/s6-overlay"
    run(folder / "scripts/join-startup-list")
    assert sorted(os.listdir(folder / layout / "user/contents.d")) == [
        "hermes-agent",
        "hermes-gateway",
        "init-hermes",
        "init-services",
        "svc-desktop",
    ]
    assert (folder / OLD_LIST / "user").exists() == (layout == OLD_LIST)
