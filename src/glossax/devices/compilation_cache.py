"""Compiled programs are kept between commands. At base size, compiling a step takes as long as a dozen steps do."""

import jax

from glossax.devices import hardware, hosts
from glossax.storage import cache, files

_MOST_BYTES = 2 * 2**30  # past this, those used longest ago are deleted


def keep(run: str | None = None) -> None:
    """In glossax's cache, unless JAX has been given one. Call it before anything is compiled.

    Only the first of several hosts writes programs, so they use the cache in their `run` folder, which all of them see.
    """
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    # Machines may share a folder, and one must not run code made for another's processor.
    name = f"compiled/{cache.key(hardware.instructions())}"
    if not hosts.are_several():
        jax.config.update("jax_compilation_cache_dir", str(files.cache_folder() / name))
        jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    elif run:
        jax.config.update("jax_compilation_cache_dir", f"{run.rstrip('/')}/cache/{name}")
