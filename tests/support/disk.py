"""A disk that fills up."""

import resource
from contextlib import contextmanager


@contextmanager
def room_for(size):
    """A write past this size fails part of the way, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
