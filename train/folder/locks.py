"""Locks that keep a second process from training in a run folder. They are released when their holder dies."""

import contextlib
import errno
import fcntl
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from glossax.messages import UserError, note, warn
from glossax.storage.buckets import Store
from glossax.storage.run_layout import LOCK

# The contents of glossax's lock file: `_SIGNATURE` in a local folder, and a match of `_LEASE` in a bucket. A file of
# the same name with other contents belongs to the user.
_SIGNATURE = b"glossax is training here\n"
_LEASE = re.compile(rb"\S* [0-9a-f-]{36}( \S+)?")

# A lease (the lock in a bucket) is renewed this often, and has expired when this many renewals in a row are missed.
RENEWAL_SECONDS, _RENEWALS_MISSED = 15.0, 4


@contextlib.contextmanager
def file_lock(folder: Path) -> Iterator[None]:
    """Locks a local folder. Afterwards it deletes the lock file, and also the folder if that is new and empty.

    If the user has a file with the lock's name, it serves as the lock and is left unchanged.
    """
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    file = _locked(folder / LOCK)
    try:
        yield
    finally:
        file.seek(0)
        if file.read(len(_SIGNATURE) + 1) == _SIGNATURE:
            (folder / LOCK).unlink(missing_ok=True)
        file.close()
        with contextlib.suppress(OSError):
            for path in new:
                path.rmdir()


def _opened(path: Path) -> IO[bytes]:
    with contextlib.suppress(FileExistsError), path.open("xb") as new:
        new.write(_SIGNATURE)
    return path.open("a+b")


def _locked(path: Path) -> IO[bytes]:
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = _opened(path)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                file.close()
                raise UserError(
                    f"another process is working in {path.parent}; stop it, or choose another folder"
                ) from None
            warn(f"{path.parent} cannot be locked ({error.strerror}), so nothing keeps a second process out of it")
        # The last holder may have removed this file between our opening and our locking it.
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()


@contextlib.contextmanager
def lease(store: Store) -> Iterator[Callable[[], None]]:
    """Locks a folder in a bucket. Yields a check to call before writing, which raises if the lock has been lost.

    A bucket cannot tell that a process has died, so the holder keeps rewriting the lock. Others watch it for changes,
    so the hosts' clocks need not agree.
    """
    holder = f"{socket.gethostname()} {uuid.uuid4()}".encode()
    _take(store, holder)
    released = threading.Event()

    def is_held() -> bool:
        return (store.read(LOCK) or b"").startswith(holder)

    def renew() -> None:
        while not released.wait(RENEWAL_SECONDS):
            with contextlib.suppress(OSError):
                if not is_held():
                    return
                store.write(LOCK, holder + f" {time.monotonic()}".encode())

    def check() -> None:
        if not is_held():
            raise OSError(f"another process has taken over {store.url}, since this one could not reach it for a while")

    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield check
    finally:
        released.set()
        thread.join()
        with contextlib.suppress(OSError):
            if is_held():
                store.delete(LOCK)


def _take(store: Store, holder: bytes) -> None:
    seen = store.read(LOCK)
    if seen is not None:
        if not _LEASE.fullmatch(seen):
            raise UserError(f"{store.url}/{LOCK} was not written by glossax; move it, or choose another --workdir")
        note(f"{store.url} has a lock; waiting {RENEWAL_SECONDS * _RENEWALS_MISSED:.0f} s to see if its holder lives")
        for _ in range(_RENEWALS_MISSED):
            time.sleep(RENEWAL_SECONDS)
            if store.read(LOCK) != seen:
                break
        else:
            store.delete(LOCK)
    try:
        store.write(LOCK, holder, replace=False)
    except FileExistsError:
        host = (store.read(LOCK) or b"").decode(errors="replace").partition(" ")[0]
        raise UserError(
            f"another process, on {host}, is training in {store.url}; stop it, or choose another --workdir"
        ) from None
