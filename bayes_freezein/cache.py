"""JAX's persistent compilation cache."""

import os
from contextlib import suppress


def enable_cache() -> None:
    """Keep compiled programs on disk, so that later processes start faster. The command line always does.

    They go to JAX_COMPILATION_CACHE_DIR if that is set, else to the user's cache folder.
    """
    import jax
    from platformdirs import user_cache_path

    with suppress(OSError):  # a home that cannot be written to only costs time
        folder = os.environ.get("JAX_COMPILATION_CACHE_DIR") or user_cache_path("bayes-freezein", ensure_exists=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
