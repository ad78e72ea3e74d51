"""Opens a run folder for training. The folder may be local or in a bucket, and there may be several hosts."""

import contextlib
import os
from collections.abc import Iterator

from glossax.devices import allocator, compilation_cache, hosts
from glossax.storage import buckets, files, run_layout
from glossax.storage.buckets import Store
from glossax.train.folder import locks
from glossax.train.folder.mirror import Mirror
from glossax.train.folder.run_folder import RunFolder

_FULL = ("No space left on device", "Disk quota exceeded")


@contextlib.contextmanager
def opened(workdir: str | os.PathLike[str]) -> Iterator[RunFolder]:
    """Opens and locks a run folder. Hosts other than the leader get a scratch copy, so all can run the same code."""
    allocator.keep_freed_memory()  # must come before the bucket lock or the distributed runtime starts a thread
    hosts.start()
    name = os.fspath(workdir) if buckets.is_remote(workdir) else str(files.local_path(workdir))
    with contextlib.ExitStack() as stack:
        if hosts.is_leader():
            run = _for_writing(name, stack)
        hosts.wait()
        if not hosts.is_leader():
            run = _mirrored(Mirror(name if buckets.is_remote(name) else os.path.realpath(name)), stack)
        hosts.wait()
        compilation_cache.keep(name)
        try:
            yield run
        except Exception as error:  # orbax, tensorstore and safetensors each have their own kinds
            if not any(words in str(error) for words in _FULL):
                raise
            raise OSError(
                f"the disk filled up under {run.path}, or under the cache in {files.cache_folder()}. "
                "What was saved before is whole: free some space, and the same command resumes the run"
            ) from error


def _for_writing(name: str, stack: contextlib.ExitStack) -> RunFolder:
    """Returns the run folder for the leader to write in, locked until `stack` closes.

    A finished run is not locked, since it is only read.
    """
    if buckets.is_remote(name):
        store = Store(name)
        may_write = None if store.read(run_layout.RESULTS) else stack.enter_context(locks.lease(store))
        return _mirrored(Mirror(name, may_write), stack)
    run = RunFolder(files.local_path(name))
    if not run.has_finished:
        files.check_parent(run.config)
        stack.enter_context(locks.file_lock(run.path))
    return run


def _mirrored(mirror: Mirror, stack: contextlib.ExitStack) -> RunFolder:
    stack.callback(mirror.close)
    return RunFolder(mirror.path, mirror)
