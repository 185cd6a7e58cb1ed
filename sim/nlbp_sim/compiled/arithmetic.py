"""The two arithmetics are two modules with the same functions. The job's type chooses."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from . import fixed, real
from .access import is_real


@intrinsic
def arithmetic(_: Any, job: Any) -> Any:
    module = types.Module(real if is_real(job) else fixed)
    return module(job), lambda context, *_: context.get_dummy_value()
