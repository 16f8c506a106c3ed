import os
import stat

import pytest

from bayesembed.data.atomic import replacing


def write(path, content, then=None):
    with replacing(path) as file:
        file.write(content)
        if then:
            raise then


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    write(tmp_path / "a", b"old")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "a", b"half", then=KeyboardInterrupt)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old"}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, modes and pipes")
def test_links_private_modes_and_pipes_stay_what_they_are(tmp_path):
    real, link, pipe = (tmp_path / name for name in ("real", "link", "pipe"))
    real.touch(0o600)
    link.symlink_to(real)
    write(link, b"new")
    assert (link.is_symlink(), real.read_bytes(), stat.S_IMODE(real.stat().st_mode)) == (True, b"new", 0o600)

    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe, b"new")
        assert (pipe.is_fifo(), reader.read()) == (True, b"new")


def test_a_bad_place_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no folder .*absent"):
        write(tmp_path / "absent" / "a", b"")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        write(tmp_path, b"")
