import hashlib
import socket
from pathlib import Path

import pooch
import pytest

from bayesembed.datasets import FetchError, fetching
from bayesembed.datasets.fetching import CACHE_VARIABLE, MIRROR_VARIABLE, Remote

CONTENT = b"a,b\n" * 1000


@pytest.fixture
def fetch(server):
    server.files = {"/home/ties.csv": CONTENT, "/toy/ties.csv": CONTENT}
    remote = Remote(f"{server.address}/home/ties.csv", hashlib.sha256(CONTENT).hexdigest())
    return lambda cache=None, mirror=None: fetching.fetch(remote, "toy", cache, mirror)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_file_is_downloaded_once(fetch, server, tmp_path):
    assert fetch() == fetch() == tmp_path / "cache" / "toy" / "ties.csv"
    assert fetch().read_bytes() == CONTENT
    assert server.asked == ["/toy/ties.csv"]


def test_arguments_come_before_the_environment_and_that_before_the_defaults(fetch, server, tmp_path, monkeypatch):
    server.files["/other/toy/ties.csv"] = CONTENT
    assert fetch(tmp_path / "given", f"{server.address}/other/").is_relative_to(tmp_path / "given")
    monkeypatch.delenv(MIRROR_VARIABLE)
    monkeypatch.delenv(CACHE_VARIABLE)
    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / project)
    assert fetch().is_relative_to(tmp_path / "bayesembed")
    assert server.asked == ["/other/toy/ties.csv", "/home/ties.csv"]


def test_a_damaged_cache_is_replaced_or_reported(fetch, server):
    fetch().write_bytes(CONTENT[:-1])
    assert fetch().read_bytes() == CONTENT
    fetch().write_bytes(b"")
    server.files = {}
    with pytest.raises(FetchError, match=r"cache is damaged.*404 Not Found"):
        fetch()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"files": {"/toy/ties.csv": b"<html>Please log in</html>"}}, "wrong checksum"),
        ({"files": {}}, "404 Not Found"),
        ({"breaks_off_at": 2500}, "broke off"),
    ],
)
def test_a_failed_download_leaves_nothing_and_the_next_one_works(fetch, server, tmp_path, fault, message):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in fault.items():
            patch.setattr(server, name, value)
        with pytest.raises(FetchError, match=message):
            fetch()
    assert files_in(tmp_path) == []
    assert fetch().read_bytes() == CONTENT


def test_ctrl_c_leaves_nothing(fetch, tmp_path, monkeypatch):
    def interrupted(_, address, path, *rest):
        Path(path).write_bytes(CONTENT[:100])
        raise KeyboardInterrupt

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fetch()
    assert files_in(tmp_path) == []


@pytest.mark.parametrize("accepts", [False, True], ids=["refused", "silent"])
def test_without_a_server_a_file_can_be_saved_by_hand(fetch, tmp_path, monkeypatch, accepts):
    monkeypatch.setattr(fetching, "_PATIENCE", 0.05)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if accepts:
            deaf.listen()
        mirror = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(FetchError, match="check your connection") as caught:
            fetch(mirror=mirror)
        assert files_in(tmp_path) == []
        Path(str(caught.value).partition("yourself as ")[2][:-1]).write_bytes(CONTENT)
        assert fetch(mirror=mirror).read_bytes() == CONTENT


def test_bad_places_are_named(fetch, tmp_path):
    with pytest.raises(FetchError, match="must start with https://"):
        fetch(mirror=str(tmp_path))
    (tmp_path / "file").touch()
    with pytest.raises(FetchError, match=CACHE_VARIABLE):
        fetch(cache=tmp_path / "file")
