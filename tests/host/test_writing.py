"""Files are written whole or not at all."""

import os
import stat

import pytest

from nlbp.common.writing import write_together, write_whole
from support.disk import room_for


def test_a_full_disk_leaves_every_old_file_and_nothing_else(tmp_path):
    small, large = tmp_path / "small", tmp_path / "large"
    write_together({small: b"old", large: b"older"})
    contents = {small: b"new", tmp_path / "a" / "b" / "new": b"new", large: bytes(2000)}
    with pytest.raises(OSError, match="too large") as raised, room_for(1000):
        write_together(contents)
    assert raised.value.filename == str(large)
    found = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert found == {"small": b"old", "large": b"older"}


def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    file, link, plain = tmp_path / "file", tmp_path / "link", tmp_path / "plain"
    link.symlink_to("file")
    write_whole(link, b"first")
    plain.touch()
    assert file.stat().st_mode == plain.stat().st_mode
    file.chmod(0o600)
    write_whole(link, b"second")
    assert link.is_symlink()
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"second", 0o600)


def test_a_read_only_file_is_replaced_only_by_one_who_may_write_it(tmp_path):
    write_whole(file := tmp_path / "file", b"old")
    file.chmod(0o444)
    if os.access(file, os.W_OK):
        write_whole(file, b"new")
    else:
        with pytest.raises(PermissionError):
            write_whole(file, b"new")
    assert file.read_bytes() == (b"new" if os.access(file, os.W_OK) else b"old")


def test_a_folder_in_the_way_stops_all(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError, match="folder"):
        write_together({tmp_path / "file": b"", tmp_path / "folder": b""})
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(pipe, b"through")
        assert reader.read() == b"through"
    assert pipe.is_fifo()


def test_standard_output_is_added_to_even_if_it_is_a_file(capfd):
    print("before")
    write_whole("/dev/stdout", b"rows\n")
    print("after")
    assert capfd.readouterr().out == "before\nrows\nafter\n"


def test_the_longest_name_can_be_written(tmp_path):
    write_whole(path := tmp_path / ("n" * 255), b"long")
    assert path.read_bytes() == b"long"
