"""Caches compiled programs between commands. For a base-size model, compiling takes as long as a dozen steps."""

import jax

from glossax.devices import hardware, hosts
from glossax.storage import cache, files

_MAX_BYTES = 2 * 2**30  # above this size, the least recently used programs are deleted


def keep(run: str | None = None) -> None:
    """Stores compiled programs in glossax's cache, unless JAX already has a cache folder. Call this before compiling.

    With several hosts only the first writes programs, so the cache goes in the `run` folder, which all hosts can read.
    """
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    # The folder is named after the instruction set, because machines with different processors may share a cache.
    name = f"compiled/{cache.key(hardware.instructions())}"
    if not hosts.are_several():
        jax.config.update("jax_compilation_cache_dir", str(files.cache_folder() / name))
        jax.config.update("jax_compilation_cache_max_size", _MAX_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    elif run:
        jax.config.update("jax_compilation_cache_dir", f"{run.rstrip('/')}/cache/{name}")
