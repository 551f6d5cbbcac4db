"""How `pgkeras export` and `pgkeras report` put their file in place."""

import os
import stat

import pytest

from pgkeras.cli.process import CommandError
from pgkeras.cli.transfer import new_file


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("kept", [0o600, 0o640, 0o444, 0o664])
def test_a_replaced_file_keeps_its_mode_and_owners(tmp_path, kept):
    path = tmp_path / "model.keras"
    path.write_bytes(b"old")
    path.chmod(kept)
    if os.geteuid() == 0:
        os.chown(path, 4242, 4343)
    before = path.stat()
    with new_file(path, replace=True) as file:
        file.write(b"new")
        assert [mode(each) for each in tmp_path.iterdir() if each != path] == [0o700]
    assert (path.read_bytes(), mode(path)) == (b"new", kept)
    assert (path.stat().st_uid, path.stat().st_gid) == (before.st_uid, before.st_gid)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("replace", [False, True])
def test_a_new_file_gets_the_usual_mode(tmp_path, replace):
    (tmp_path / "usual").touch()
    with new_file(tmp_path / "new", replace) as file:
        file.write(b"new")
    assert mode(tmp_path / "new") == mode(tmp_path / "usual")


def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path):
    path = tmp_path / "model.keras"
    with pytest.raises(CommandError, match="already exists"), new_file(path, replace=False) as file:
        file.write(b"ours")
        path.write_bytes(b"theirs")
    assert path.read_bytes() == b"theirs"
    assert list(tmp_path.iterdir()) == [path]


def test_a_dangling_link_counts_as_a_file(tmp_path):
    (tmp_path / "link").symlink_to("absent")
    with pytest.raises(CommandError, match="already exists"), new_file(tmp_path / "link", replace=False):
        pass
    assert (tmp_path / "link").is_symlink()
