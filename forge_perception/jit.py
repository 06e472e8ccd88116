"""Numba's `njit`, for all of the package: neither its import nor its cache can stop a start."""

import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from forge_perception.scratch import scratch_folder

# Numba imports `coverage` if there is one, and fails on those before 7.6.1, such as Ubuntu 24.04's.
_coverage = sys.modules.pop("coverage", None)
sys.modules["coverage"] = None  # type: ignore[assignment]
try:
    import numba
    from numba.core.caching import FunctionCache, NullCache
finally:
    del sys.modules["coverage"]
    if _coverage:
        sys.modules["coverage"] = _coverage


@cache
def warn_once(cause: str) -> None:
    logging.getLogger(__name__).warning(
        "Compiled code cannot be cached (%s), so each start is slow. "
        "Set NUMBA_CACHE_DIR to a writable folder.",
        cause,
    )


class OptionalCache(FunctionCache):
    """A full disk, or a file that a power loss cut short, costs only the time to compile."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.forget()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self.forget()  # the index is written first, and may now name the file of older code
            warn_once(getattr(error, "strerror", None) or "the cache is damaged")

    def forget(self) -> None:
        with suppress(OSError):
            self.flush()


def cache_for(function: Callable[..., Any]) -> Any:
    """In one of Numba's own places, or else in the scratch folder, or else nowhere."""
    with suppress(RuntimeError):  # none of those places is writable
        return OptionalCache(function)
    config: Any = numba.config
    usual = config.CACHE_DIR
    try:
        config.CACHE_DIR = str(scratch_folder() / "numba")
        return OptionalCache(function)
    except (OSError, RuntimeError):
        warn_once("no folder is writable")
        return NullCache()
    finally:
        config.CACHE_DIR = usual


def njit(*, cache: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(**options)(function)
        if cache:
            dispatcher._cache = cache_for(function)
        return dispatcher

    return compiled
