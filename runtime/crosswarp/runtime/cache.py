"""Keep what compilers make on disk, for later runs and for other processes.

An entry is a folder that holds the file and its checksum. It comes and goes by one rename, so processes need no lock
and never see half of one. The checksum's modification time is the entry's last use.
"""

import errno
import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from crosswarp.errors import ArgumentError, Error
from crosswarp.runtime import spare_cache

DIRECTORY_VARIABLE, LIMIT_VARIABLE = "CROSSWARP_CACHE_DIR", "CROSSWARP_CACHE_MB"
_DEFAULT_MEGABYTES = 1024
_LAYOUT = "entries-1"
_CHECKSUM, _LAST_TRIM = "checksum", "last-trim"
_SECONDS_IN_USE = 60
"""An entry stays for this long after a look-up, whatever the limit, so that its caller can open it."""
_SECONDS_BETWEEN_TRIMS, _SECONDS_TO_MAKE = 60, 24 * 3600

_bytes_since_trim = 0


class Unwritable(Error):
    pass


def directory() -> Path:
    """The folder that takes new entries: the chosen one, or a temporary one if that cannot be written."""
    try:
        with _draft(_chosen() / _LAYOUT):
            return _chosen()
    except Unwritable as error:
        return _spare(error)


def _chosen() -> Path:
    return Path(os.environ.get(DIRECTORY_VARIABLE) or platformdirs.user_cache_dir("crosswarp")).absolute()


def _spare(error: Unwritable) -> Path:
    try:
        return spare_cache.get(f"{error}. This run keeps its kernels in a temporary folder")
    except OSError:
        raise error from None


def _place(key: Sequence[str | bytes], suffix: str) -> Path:
    digest = hashlib.sha256()
    for part in (*key, suffix):
        digest.update(hashlib.sha256(part.encode(errors="surrogatepass") if isinstance(part, str) else part).digest())
    name = digest.hexdigest()[:40]
    return Path(_LAYOUT, name, f"{name}{suffix}")


def existing_file(key: Sequence[str | bytes], suffix: str) -> Path | None:
    place = _place(key, suffix)
    return next(filter(_is_whole, (each / place for each in (_chosen(), spare_cache.existing()) if each)), None)


def cached_file(key: Sequence[str | bytes], suffix: str, produce: Callable[[Path], object]) -> Path:
    """The file for `key`, which must hold all that its content depends on. `produce` writes it to the path given."""
    if path := existing_file(key, suffix):
        return path
    place = _place(key, suffix)
    limit, path = _limit(), _chosen() / place
    try:
        _make(path, produce)
    except Unwritable as error:
        _make(path := _spare(error) / place, produce)
    _trim_if_due(path.parent, limit)
    return path


def _limit() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise ArgumentError(f"{LIMIT_VARIABLE} must be a whole number of megabytes, not {text!r}")
    return int(text) * 2**20


def _checksum(path: Path) -> bytes:
    if not path.is_dir():
        return hashlib.sha256(path.read_bytes()).digest()
    return hashlib.sha256(
        b"".join(bytes(Path(each.name)) + _checksum(each) for each in sorted(path.iterdir()))
    ).digest()


def _is_whole(path: Path) -> bool:
    record = path.with_name(_CHECKSUM)
    with suppress(OSError):  # A cache that can only be read still serves.
        os.utime(record)
    try:
        return record.read_bytes() == _checksum(path)
    except OSError:
        return False


def _unwritable(entries: Path, error: OSError) -> Unwritable:
    return Unwritable(
        f"cannot write the kernel cache {entries.parent}: {error.strerror}; set {DIRECTORY_VARIABLE} to a folder"
    )


@contextmanager
def _draft(entries: Path) -> Iterator[Path]:
    """A new folder, which goes unless it is renamed. Removing one costs more than making most entries."""
    folder = entries / f"making-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise _unwritable(entries, error) from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _make(path: Path, produce: Callable[[Path], object]) -> None:
    entry = path.parent
    with _draft(entry.parent) as draft:
        made = draft / path.name
        try:
            produce(made)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _unwritable(entry.parent, error) from None
            raise
        try:
            for scrap in set(draft.iterdir()) - {made}:
                _delete(scrap)
            (draft / _CHECKSUM).write_bytes(_checksum(made))
            if os.path.lexists(entry) and not _is_whole(path):
                _remove(entry)
            draft.rename(entry)
        except OSError as error:
            if not _is_whole(path):  # Or else another process was quicker.
                raise _unwritable(entry.parent, error) from None


def _delete(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink()
    else:
        shutil.rmtree(path)


def _remove(entry: Path) -> None:
    with suppress(OSError):
        _delete(entry.rename(entry.with_name(f"making-{uuid.uuid4().hex}")))


def _size(entry: Path) -> int:
    """Small files count as the blocks that they take."""
    return 4096 * sum(each.stat().st_size // 4096 + 1 for each in (entry, *entry.iterdir()))


def _trim_if_due(new: Path, limit: int) -> None:
    global _bytes_since_trim
    stamp = new.with_name(_LAST_TRIM)
    with suppress(OSError):
        _bytes_since_trim += _size(new)
        recent = stamp.exists() and abs(time.time() - stamp.stat().st_mtime) < _SECONDS_BETWEEN_TRIMS
        if not recent or _bytes_since_trim > limit // 16:
            _bytes_since_trim = 0
            stamp.touch()
            _trim(new.parent, limit)


def _idle_seconds(entry: Path) -> float:
    record = entry / _CHECKSUM
    return time.time() - (record if record.exists() else entry).stat().st_mtime


def _entries(folder: Path) -> Iterator[tuple[float, int, Path]]:
    """Each with its idle time and size. It also clears away what killed processes left."""
    for entry in folder.iterdir():
        with suppress(OSError):
            if re.fullmatch("[0-9a-f]{40}", entry.name):
                yield _idle_seconds(entry), _size(entry), entry
            elif entry.name.startswith("making-") and _idle_seconds(entry) > _SECONDS_TO_MAKE:
                _remove(entry)


def _trim(folder: Path, limit: int) -> None:
    """Keeps the most recently used entries that fit."""
    for _, size, entry in sorted(_entries(folder)):
        limit -= size
        with suppress(OSError):
            if limit < 0 and _idle_seconds(entry) > _SECONDS_IN_USE:
                _remove(entry)
