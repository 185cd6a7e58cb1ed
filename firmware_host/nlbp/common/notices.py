"""Warnings, gathered so that a result can hold all that were printed."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Gatherer(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.thread == self._thread and message not in self.messages:
            self.messages.append(message)
        # Python prints a warning that has no handler, and this one must not stop that.
        handlers = _handlers(logging.getLogger(record.name))
        alone = all(isinstance(handler, _Gatherer) for handler in handlers)
        if logging.lastResort and alone and handlers[0] is self:
            logging.lastResort.handle(record)


def _handlers(logger: logging.Logger) -> list[logging.Handler]:
    above = _handlers(logger.parent) if logger.parent and logger.propagate else []
    return logger.handlers + above


@contextmanager
def gathered_warnings() -> Iterator[list[str]]:
    """A list that grows by each warning that this thread gives."""
    gatherer, loggers = _Gatherer(), [logging.getLogger(name) for name in ("nlbp", "nlbp_sim")]
    for logger in loggers:
        logger.addHandler(gatherer)
    try:
        yield gatherer.messages
    finally:
        for logger in loggers:
            logger.removeHandler(gatherer)
