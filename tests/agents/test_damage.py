"""Truncated, altered and oversized input, for every reader: it is read, or refused with a `UsageError`."""

import io
import json
import os
import tracemalloc
import zipfile
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neuro_agents as na
import neuro_envs
from neuro_agents.models import tensor_file
from neuro_agents.models.shipped import shipped_models
from neuro_envs import UsageError
from neuro_envs.dots_and_boxes import examples
from neuro_envs.dots_and_boxes.solver import position
from neuro_envs.tic_tac_toe.examples import read_examples as read_csv
from support import FLAT, make

JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 60) | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)


@contextmanager
def in_bounded_memory():
    tracemalloc.start()
    try:
        with suppress(UsageError):
            yield
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


def npz():
    image, packed = examples.prediction_image(position([1, 2], 2, 3), np.arange(17) == 0)[None], io.BytesIO()
    np.savez(packed, x_train=image[..., 0], y_train=image[..., 1])
    return packed.getvalue()


NETWORK = json.dumps({"input_weights": [[0.5, 1]] * 8, "output_weights": [[1, 2]] * 2}).encode()
READERS = {
    "a.safetensors": (shipped_models()["jump-runner-3"].read_bytes(), na.load),
    "a.json": (NETWORK, lambda path: na.load(path, env="jump-runner-1")),
    "a.npz": (npz(), examples.read_examples),
    "a.csv": (b"4" + b",1,0,0" * 9 + b"\n", read_csv),
}


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=200)
@given(data=st.data())
def test_a_truncated_or_altered_file(name, tmp_path_factory, data):
    (content, read), path = READERS[name], tmp_path_factory.getbasetemp() / name
    path.write_bytes(content)
    assert read(path) is not None
    for _ in range(data.draw(st.integers(1, 3))):
        at, piece = data.draw(st.integers(0, len(content))), data.draw(st.binary(max_size=4) | st.just(b"9" * 12))
        content = content[:at] + piece + content[at + data.draw(st.sampled_from([len(piece), 0, len(content)])) :]
    path.write_bytes(content)
    with in_bounded_memory():
        read(path)


@pytest.mark.skipif(os.name == "nt", reason="the file would not be sparse there, and take 8 GB")
@pytest.mark.parametrize("name", READERS)
def test_an_oversized_file_is_refused_unread(name, tmp_path):
    with (tmp_path / name).open("wb") as file:
        file.truncate(2**33)
    with pytest.raises(UsageError, match="may have"):
        READERS[name][1](tmp_path / name)


def test_an_npz_that_claims_a_huge_array_or_holds_a_pickle(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x_train.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 11, 13)})
    np.savez(tmp_path / "b.npz", x_train=np.array([print], object))
    for name in ("a.npz", "b.npz"):
        with pytest.raises(UsageError, match="bytes of numbers"):
            examples.read_examples(tmp_path / name)


@pytest.mark.parametrize("model", ["jump-runner-3", "tic-tac-toe-imitation", "dots-and-boxes-imitation"])
@settings(max_examples=100)
@given(data=st.data())
def test_a_model_whose_header_says_anything(model, tmp_path_factory, data):
    tensors, header = tensor_file.read(shipped_models()[model], "a model")
    part = header[data.draw(st.sampled_from(["architecture", "env_kwargs"]))] if data.draw(st.booleans()) else header
    part[data.draw(st.sampled_from([*part, "budget", "opponent", "course", "frame_skip", "self"]))] = data.draw(JUNK)
    tensor_file.write(path := tmp_path_factory.getbasetemp() / "header.safetensors", tensors, header)
    with in_bounded_memory():
        assert np.isfinite(na.load(path).weights).all()


@settings(max_examples=150)
@given(JUNK | st.lists(st.integers(-1, 50), max_size=12) | st.lists(JUNK, max_size=3).map(FLAT.__add__))
def test_a_course_or_a_list_of_moves(values):
    for use in (
        lambda: make("jump-runner-1").reset(options={"course": values}),
        lambda: make("tic-tac-toe").reset(options={"moves": values}),
        lambda: make("dots-and-boxes").reset(options={"moves": values}),
        lambda: neuro_envs.jump_runner.solve(values),
        lambda: neuro_envs.tic_tac_toe.solve(values),
        lambda: neuro_envs.dots_and_boxes.solve(values, 2, 3),
    ):
        with suppress(UsageError):
            result = use()
            assert not isinstance(result, tuple) or np.isfinite(result[0]).all()


@pytest.mark.parametrize("values", [range(10**12), np.broadcast_to(40, 10**11)], ids=["range", "array"])
def test_an_endless_course_or_list_of_moves_is_refused_unread(values):
    for name, option in (("jump-runner-1", "course"), ("tic-tac-toe", "moves"), ("dots-and-boxes", "moves")):
        with pytest.raises(UsageError):
            make(name).reset(options={option: values})
