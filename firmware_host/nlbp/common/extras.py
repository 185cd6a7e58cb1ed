"""Libraries that come only with an extra."""

import importlib
from types import ModuleType

from nlbp_hdl.errors import NlbpError


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise NlbpError(
            f"this needs {error.name}: install it with `pip install 'nlbp[{extra}]'`, "
            f"or in a checkout with `uv sync --extra {extra}`"
        ) from None
