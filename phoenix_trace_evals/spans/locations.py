"""The files that a path, a glob or a URL names: on this machine, on an fsspec store or on the web."""

import errno
import glob
import io
import os
import re
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from stat import S_ISREG
from typing import Any

from . import limits

_URL = re.compile(r"[a-zA-Z][\w+.-]{1,30}(?:::\w+)*://")
_WEB = ("http://", "https://")
_USER = re.compile(r"(?<=://)[^/]*@")
_WILDCARD = re.compile(r"[*?[]")
_WEB_TIMEOUT = 60


def expanded(given: str) -> list[Path]:
    """Files or folders. A pattern that matches nothing stands for itself, and so is reported as missing."""
    if not _URL.match(given):
        path = os.path.expanduser(given)  # noqa: PTH111, since Path's own raises on an unknown user
        is_pattern = _WILDCARD.search(path) and not os.path.lexists(path)
        found = sorted(glob.glob(path, recursive=True)) if is_pattern else []  # noqa: PTH207
        return [Path(one) for one in found or [path]]
    from upath import UPath

    with warnings.catch_warnings(action="ignore"):  # that it has no class of its own for this store
        stored: Any = UPath(given)
    if given.startswith("file://"):
        return expanded(stored.path)
    stored.fs.invalidate_cache()
    found = sorted(stored.fs.glob(stored.path)) if _WILDCARD.search(stored.path) else []
    return [stored.with_segments(key) for key in found] or [stored]


def display_name(location: str | Path) -> str:
    """Without the password or signature that a URL may hold."""
    text = str(location)
    if "://" not in text:
        return text
    return _USER.sub("", text.partition("?")[0] if any(web in text for web in _WEB) else text)


def real_path(path: Path, real_folder: Callable[[str], str] = os.path.realpath) -> str:
    """The same by whichever links a file is reached. It is text, which is many times quicker than a `Path`."""
    if not isinstance(path, Path):
        return str(path.resolve())
    folder, name = os.path.split(path)
    return os.path.realpath(path) if path.is_symlink() else os.path.join(real_folder(folder), name)  # noqa: PTH118


def size_of(path: Path) -> int:
    """Negative for a pipe, a socket or a device, and 0 for a missing file, which whoever reads it reports."""
    try:
        stat = path.stat()
    except (OSError, ValueError):
        return 0
    return stat.st_size if S_ISREG(stat.st_mode) else -1


def is_on_the_web(given: str) -> bool:
    return given.lower().startswith(_WEB)


def is_in_reach(given: str, *, remote: bool) -> bool:
    """Of another process, which is on another machine if `remote`. `file://` is the user's word that it is."""
    innermost = given.rpartition("::")[2]
    is_shared = bool(_URL.match(innermost)) and not is_on_the_web(given)
    return not innermost.startswith("memory://") and (is_shared or not remote)


@contextmanager
def store_errors(location: str) -> Iterator[None]:
    """Each store's library has exceptions of its own, whose text may repeat the URL. They become an `OSError`."""
    try:
        yield
    except Exception as error:
        if not _URL.match(location):
            raise
        if isinstance(error, FileNotFoundError):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT)) from None
        words = str(getattr(error, "strerror", None) or error)[:300].split()
        raise OSError(errno.EIO, " ".join(map(display_name, words)) or type(error).__name__) from None


class StoredFile(io.RawIOBase):
    """A file on a store, whose failures are `OSError`s like any other file's."""

    def __init__(self, path: Path) -> None:
        self._url, self._open = str(path), ExitStack()
        with store_errors(self._url):
            self._file = self._open.enter_context(path.open("rb"))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with store_errors(self._url):
            return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        with store_errors(self._url):
            content = self._file.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def close(self) -> None:
        self._open.close()
        super().close()


class Downloads(dict[str, Path]):
    """A copy of each URL that is asked for, which is deleted with this object."""

    def __missing__(self, url: str) -> Path:
        # The copy lies alone in a folder, so nothing that it names is fetched or read.
        folder = Path(tempfile.mkdtemp(prefix="trace-evals-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return self.setdefault(url, _download(url, folder))


def _download(url: str, folder: Path) -> Path:
    import httpx

    # Some formats take the task's id from the file's name.
    copy = folder / (httpx.URL(url).path.rpartition("/")[2].lstrip(".")[-100:].replace("\\", "_") or "download")
    with httpx.stream("GET", url, follow_redirects=True, timeout=_WEB_TIMEOUT) as reply, copy.open("wb") as file:
        if not reply.is_success:
            raise OSError(f"the server answered {reply.status_code} {reply.reason_phrase}")
        for content in reply.iter_bytes():
            file.write(content)
            if file.tell() > limits.DOWNLOAD_BYTES:
                raise OSError(f"it is over {limits.DOWNLOAD_BYTES // limits.MB:,} MB, which is the limit for a URL")
    return copy
