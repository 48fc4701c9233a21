"""Depth in EXR pictures, under every OpenEXR from 3.2 on."""

import struct
from pathlib import Path

import numpy as np
import pytest
from vipe_files import write_exr

from worldatlas_eval.core import limits
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.readers.exr import decode_depth

DEPTH = np.random.default_rng(0).uniform(0.1, 50, (20, 30))


def exr(folder, planes, corner=(0, 0)):
    return write_exr(folder / "a.exr", planes, corner).read_bytes()


def decoded(content):
    return decode_depth(content, Path("depth.zip"), "00007.exr")


@pytest.mark.parametrize("corner", [(0, 0), (-4, 9)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_values_come_back_exactly(tmp_path, dtype, corner):
    np.testing.assert_array_equal(decoded(exr(tmp_path, {"Z": DEPTH.astype(dtype)}, corner)), DEPTH.astype(dtype))


@pytest.mark.parametrize("names", ["R", "AZ"])
def test_other_channels_are_refused(tmp_path, names):
    with pytest.raises(NotApplicable, match=r"00007\.exr must have one channel"):
        decoded(exr(tmp_path, dict.fromkeys(names, DEPTH.astype(np.float16))))


def test_damage_and_giants_are_refused(tmp_path, monkeypatch):
    whole = exr(tmp_path, {"Z": DEPTH.astype(np.float32)})
    window = whole.index(b"dataWindow\0box2i\0") + 21
    giant = whole[:window] + struct.pack("<4i", 0, 0, 10**9, 10**9) + whole[window + 16 :]
    for content in (b"junk", whole[:100], whole[:-200], giant):
        with pytest.raises((ValueError, OSError, NotApplicable)):
            decoded(content)
    monkeypatch.setattr(limits, "FRAME_PIXELS", 599)
    with pytest.raises(NotApplicable, match="600 pixels"):
        decoded(whole)
