import json
import zipfile

import pytest

from ogive.storage import load, save


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ogive"


@pytest.fixture
def reloaded(path):
    def reloaded(value):
        save(value, path)
        return load(path)

    return reloaded


@pytest.fixture
def rewrite(path):
    def rewrite(edit=None, source=path, **members):
        """Put at `path` a saved file whose document is changed, or whose arrays are replaced."""
        with zipfile.ZipFile(source) as archive:
            contents = {name: archive.read(name) for name in archive.namelist()}
        document = json.loads(contents["ogive.json"])
        if edit:
            edit(document)
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in (contents | {"ogive.json": json.dumps(document)} | members).items():
                archive.writestr(name, data)

    return rewrite
