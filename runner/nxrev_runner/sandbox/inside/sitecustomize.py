"""Let Z3 load where memory cannot be made executable.

Z3 registers two ctypes callbacks on import, and each needs such memory. With a null pointer in
their place it still solves, and still reports errors, which it also polls for.
"""

import ctypes
from typing import Any

_real_prototype = ctypes.CFUNCTYPE


def _tolerant_prototype(*types: Any, **options: Any) -> Any:
    real: Any = _real_prototype(*types, **options)

    def create(cls: Any, *arguments: Any) -> Any:
        try:
            return real.__new__(cls, *arguments)
        except MemoryError:
            return real.__new__(cls)

    shape = {name: getattr(real, name) for name in ("_argtypes_", "_restype_", "_flags_")}
    return type(real)(real.__name__, (real,), {**shape, "__new__": create})


ctypes.CFUNCTYPE = _tolerant_prototype
