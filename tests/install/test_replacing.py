"""Replacing a file survives a reader. Windows refuses to replace an open file, and elsewhere that is simulated."""

import os
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from neuro_agents.common import files
from neuro_agents.models import tensor_file


def write(path, number):
    tensor_file.write(path, {"weights": np.full(1000, number)}, {"number": number})


def read(path):
    tensors, header = tensor_file.read(path, "a model")
    assert (tensors["weights"] == header["number"]).all()
    return header["number"]


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.safetensors"
    write(path, 1)
    return path


@pytest.fixture
def hold(monkeypatch):
    """`with hold(path) as file` opens a file. Until that is closed, it cannot be replaced, moved or deleted."""
    readers = []

    def refusing(function):
        def call(*paths, **options):
            if any(not file.closed and Path(file.name) == Path(path) for file in readers for path in paths):
                raise PermissionError(13, "Access is denied")
            return function(*paths, **options)

        return call

    if sys.platform != "win32":
        for name in ("replace", "rename", "unlink"):
            monkeypatch.setattr(os, name, refusing(getattr(os, name)))

    @contextmanager
    def opened(path):
        with path.open("rb") as file:
            readers.append(file)
            yield file

    return opened


def test_a_writer_waits_for_a_reader(model, hold):
    with hold(model) as file:
        threading.Timer(0.3, file.close).start()
        write(model, 2)
        assert file.closed
    assert read(model) == 2
    assert list(model.parent.iterdir()) == [model]


def test_a_reader_that_stays_keeps_the_old_file_whole_and_a_later_write_succeeds(model, hold, monkeypatch):
    monkeypatch.setattr(files, "WRITE_WAIT_SECONDS", 0.05)
    with hold(model), pytest.raises(files.FileInUseError, match=r"model\.safetensors: another program has it open"):
        write(model, 2)
    assert read(model) == 1
    assert list(model.parent.iterdir()) == [model]
    write(model, 3)
    assert read(model) == 3


def test_a_scanner_that_holds_the_temporary_file_does_not_hide_an_error(model, hold):
    replacement = files.replacing(model)
    temporary = replacement.__enter__()
    temporary.write_bytes(b"half")
    with hold(temporary):
        assert not replacement.__exit__(ValueError, ValueError("the real cause"), None)
    assert files.is_unfinished(temporary)  # so the next run clears it away
    assert read(model) == 1


def test_a_folder_in_the_way_is_not_taken_for_a_reader(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        write(tmp_path / "folder", 1)


def test_a_reader_waits_for_a_file_that_is_being_replaced(model, monkeypatch):
    record = model.with_name("run.json")
    files.write_json(record, [1])
    refusals = [model, model, record, record]
    real_open = Path.open

    def busy_open(path, *args, **options):
        if path in refusals:
            refusals.remove(path)
            raise PermissionError(13, "Access is denied")
        return real_open(path, *args, **options)

    monkeypatch.setattr(Path, "open", busy_open)
    assert read(model) == 1
    assert files.read_json(record, 100, "a record") == [1]
    assert not refusals


def test_what_was_read_does_not_keep_the_file_open_or_mapped(model):
    tensors, _ = tensor_file.read(model, "a model")
    if sys.platform == "linux":
        assert str(model) not in Path("/proc/self/maps").read_text()
        assert model not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    write(model, 2)
    assert (tensors["weights"] == 1).all()


def test_a_busy_reader_sees_only_whole_files_and_loses_no_write(model):
    seen = []
    errors = []
    stop = threading.Event()

    def keep_reading():
        while not stop.wait(0.001):
            try:
                seen.append(read(model))
            except Exception as error:
                errors.append(error)

    reader = threading.Thread(target=keep_reading)
    reader.start()
    try:
        for number in range(2, 50):
            write(model, number)
    finally:
        stop.set()
        reader.join()
    assert not errors
    assert seen == sorted(seen)
    assert read(model) == 49
