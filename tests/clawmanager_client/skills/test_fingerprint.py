import base64
import io
import json

import pytest

from clawmanager_client import ClawManagerError, content_md5
from mock_server.packages import make_zip, read_package
from tests.support import ROOT, write_tree

CASES = json.loads((ROOT / "openapi/content-md5-vectors.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_vectors(case, tmp_path):
    files = {name: base64.b64decode(text) for name, text in case["files"].items()}
    folder = write_tree(tmp_path / "skill", files)
    for name in (".", *case.get("empty_dirs", [])):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, target in case.get("symlinks", {}).items():
        (folder / name).symlink_to(target)
    assert content_md5(folder) == content_md5(str(folder)) == case["content_md5"]
    if files:
        package = io.BytesIO(make_zip({f"top/{name}": data for name, data in files.items()}))
        assert (
            read_package(package, "a.zip", "recorded", tmp_path).content_md5 == case["content_md5"]
        )


def test_a_missing_folder_is_an_error_and_not_an_empty_skill(tmp_path):
    with pytest.raises(ClawManagerError, match="No such file"):
        content_md5(tmp_path / "missing")
