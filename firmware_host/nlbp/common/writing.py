"""Writing files whole or not at all."""

import os
import re
import secrets
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

#: Where /dev/stdout and a shell's >(command) lead.
_DESCRIPTOR = re.compile(r"/dev/fd/(\d+)|/proc/\d+/fd/(\d+)")
_MOST_LINKS = 40


def write_whole(path: Path | str, content: bytes) -> None:
    """Whoever reads `path` finds its old content or its new, never a part.

    Missing folders are made. A link is followed, a file keeps its permissions, and one that is
    read-only is refused. A device or a pipe is simply written to. An `OSError` names `path`.
    """
    write_together({Path(path): content})


def write_together(contents: Mapping[Path, bytes]) -> None:
    """As `write_whole`, but no file changes until all are on the disk."""
    streams = [path for path in contents if is_stream(path)]
    with ExitStack() as undo:
        staged = {}
        for path, content in contents.items():
            if path not in streams:
                with _naming(path):
                    staged[path] = _stage(Path(os.path.realpath(path)), content, undo)
        for path in streams:
            with _naming(path):
                _send(path, contents[path])
        for path, partial in staged.items():
            with _naming(path):
                partial.replace(os.path.realpath(path))
        undo.pop_all()


def is_stream(path: Path) -> bool:
    """Whether writing to `path` adds to a flow of bytes, and so replaces nothing."""
    return _descriptor(path) is not None or (
        path.exists() and not (path.is_file() or path.is_dir())
    )


def _descriptor(path: Path) -> int | None:
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if found := _DESCRIPTOR.fullmatch(str(path)):
            return int(found[1] or found[2])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _send(path: Path, content: bytes) -> None:
    # Opening /dev/stdout anew would empty the file that a shell appends it to.
    descriptor = _descriptor(path)
    sys.stdout.flush()
    with path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream:
        stream.write(content)


def _stage(target: Path, content: bytes, undo: ExitStack) -> Path:
    """A new file beside `target`, ready to take its place."""
    old = None
    # A rename asks no leave of the file that it replaces.
    with suppress(FileNotFoundError), target.open("r+b") as file:
        old = os.fstat(file.fileno())
    for folder in reversed([folder for folder in target.parents if not folder.exists()]):
        folder.mkdir(exist_ok=True)
        undo.callback(_remove, folder)
    partial = target.with_name(f".nlbp-{secrets.token_hex(6)}.partial")
    undo.callback(_remove, partial)
    with partial.open("xb") as file:
        if old:
            _inherit(partial, old)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return partial


def _inherit(path: Path, old: os.stat_result) -> None:
    """As much of the owner, group and mode as this user and this file system allow."""
    for owner in (-1, old.st_uid) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(path, owner, old.st_gid)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(old.st_mode))


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
