"""Download a public file once, check it, and keep it."""

import os
from pathlib import Path, PurePosixPath
from typing import NamedTuple

Folder = str | os.PathLike[str] | None

CACHE_VARIABLE, MIRROR_VARIABLE = "BAYESEMBED_DATA_CACHE", "BAYESEMBED_DATA_MIRROR"
_PATIENCE = 30  # seconds of silence from the server


class FetchError(OSError):
    """A data set could not be downloaded or kept. The message says why, and what to do."""


class Remote(NamedTuple):
    address: str
    sha256: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.address).name


def fetch(remote: Remote, data_set: str, cache: Folder, mirror: str | None) -> Path:
    """The path of a sound copy, which lies in its data set's folder both in the cache and on a mirror.

    A download takes its place there only once its checksum is right.
    """
    import pooch
    import requests

    folder = Path(cache or os.environ.get(CACHE_VARIABLE) or pooch.os_cache("bayesembed")).expanduser()
    path = folder / data_set / remote.name
    mirror = mirror or os.environ.get(MIRROR_VARIABLE)
    address = f"{mirror.rstrip('/')}/{data_set}/{remote.name}" if mirror else remote.address
    try:
        downloader = pooch.HTTPDownloader(timeout=_PATIENCE)
        return Path(pooch.retrieve(address, f"sha256:{remote.sha256}", path.name, path.parent, downloader=downloader))
    except (requests.RequestException, ValueError) as error:
        damaged = "The copy in the cache is damaged. " if path.exists() else ""
        raise FetchError(
            f"{damaged}Could not download {address}: {_cause(error)}. Try again, name another server in `mirror` or "
            f"{MIRROR_VARIABLE}, or save the file yourself as {path}."
        ) from error
    except OSError as error:
        raise FetchError(
            f"Could not keep {remote.name} in {folder}: {error}. Name another folder in `cache` or {CACHE_VARIABLE}."
        ) from error


def _cause(error: Exception) -> str:
    from requests import exceptions

    match error:
        case exceptions.HTTPError(response=response) if response is not None:
            return f"the server answered {response.status_code} {response.reason}"
        case exceptions.ChunkedEncodingError():
            return "the download broke off"
        case exceptions.SSLError():
            return "no secure connection could be made"
        case exceptions.ConnectionError() | exceptions.Timeout():
            return "the server does not answer, so check your connection"
        case exceptions.MissingSchema() | exceptions.InvalidSchema():
            return "an address must start with https:// or http://"
        case exceptions.RequestException():
            return str(error).rstrip(".")
    return "what came has the wrong checksum, and was thrown away"
