import os
from pathlib import Path

import pytest

RELEASES = sorted((Path(__file__).parent / "frozen").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def built(release):
    """The folder of what CMake built against the release's headers."""
    return Path(os.environ["RELEASE_BUILDS"]) / release.name


@pytest.fixture
def emulator():
    if os.environ["ATTNLAB_HAS_CUDA"] == "0":
        pytest.skip("this build has no CUDA")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
