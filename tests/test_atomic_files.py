"""A file is replaced whole or not at all."""

import pytest

from ogive._files import atomic_path


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    target = tmp_path / "model"
    target.write_text("earlier")

    def write():
        with atomic_path(target) as partial:
            partial.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
