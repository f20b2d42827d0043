"""Plain loops, compiled by Numba. With NUMBA_DISABLE_JIT=1 they run as ordinary Python.

A compiled function works on arrays that its caller has made, and allocates nothing. So it needs
no reference counting, which would otherwise cost more than the loops themselves.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Row = Any  # one record of an array of Rows
Rows = NDArray[Any]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def record(**fields: Any) -> np.dtype[Any]:
    """A packed record type whose fields read as attributes.

    >>> rows = np.zeros(1, record(n="i8", sides=("f8", 2)))
    >>> rows[0].n += 3
    >>> rows["n"]
    array([3])
    """
    return np.dtype((np.record, list(fields.items())))


def is_compiling() -> bool:
    return not cast(Any, numba.config).DISABLE_JIT


def compiled(function: Function) -> Function:
    """Compile at the first call, and keep the machine code for later processes."""
    if not is_compiling():
        return np.errstate(over="ignore")(function)  # hashes and wide sums wrap on purpose
    settings, folder = cast(Any, numba.config), cache_folder()
    usual, settings.CACHE_DIR = settings.CACHE_DIR, str(folder or "")
    try:
        outer = numba.njit(cache=folder is not None, nogil=True, **_OPTIONS)(function)  # type: ignore[call-overload]
    finally:
        settings.CACHE_DIR = usual

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return outer(*arguments)

    # Other loops call it without the code that converts Python's arguments, which is slow to compile.
    inner: Any = {"forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    overload(call, jit_options=inner, strict=False)(lambda *_: function)
    return cast(Function, call)


@cache
def cache_folder() -> Path | None:
    """Where the machine code is kept, or None if that cannot be written to.

    Numba notices a change only in a function's own file, and not in the functions that it calls.
    So the folder is named after all the compiled sources.
    """
    package = Path(__file__).parent
    paths = [
        path for part in ("count/*.py", "detect/*.py", "figures/rasch.py", "compiled.py") for path in package.glob(part)
    ]
    sources = b"".join(path.read_bytes() for path in sorted(paths))
    processor = os.environ.get("NUMBA_CPU_NAME") or llvmlite.binding.get_host_cpu_name()
    machine = f"{sys.implementation.cache_tag}-{processor}"
    with suppress(OSError, RuntimeError):  # RuntimeError: the user has no home
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "raterwatch")
        name = f"compiled-{numba.__version__}-{machine}-{sha256(sources).hexdigest()[:12]}"
        folder = Path(os.environ.get("NUMBA_CACHE_DIR") or usual, name)
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return None
