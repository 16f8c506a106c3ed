import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bayesembed import DataError
from bayesembed.data.images import Layout

# The channels of each layout, and how a user would hold images of (n, channels, 6, 7).
LAYOUTS = {
    "grey": (1, lambda x: x[:, 0]),
    "channels first": (2, lambda x: x),
    "one channel last": (1, lambda x: x.transpose(0, 2, 3, 1)),
    "frames last": (2, lambda x: x.transpose(0, 2, 3, 1)),
    "rgb": (3, lambda x: x.transpose(0, 2, 3, 1)),
    "rgba": (4, lambda x: x.transpose(0, 2, 3, 1)),
    "stack": (6, lambda x: np.stack([x[:, :3], x[:, 3:]], axis=1).transpose(0, 1, 3, 4, 2)),
}


def as_images(source, shape=None):
    return Layout.of(source, shape).stored(source)


SCALES = {
    "bytes": lambda x: x,
    "integers": lambda x: x.astype(int),
    "unit": lambda x: x / 255,
    "half precision": lambda x: (x / 255).astype(np.float16),
    "floats to 255": lambda x: x.astype(np.float32),
}


def random_images(channels=1, n=5, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (n, channels, 6, 7), np.uint8)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.sampled_from(list(LAYOUTS)), st.sampled_from(list(SCALES)), st.booleans(), st.integers(1, 7))
def test_every_layout_and_scale_reads_the_same_and_turns_back(name, scale, as_list, n):
    channels, arrange = LAYOUTS[name]
    images = random_images(channels, n, seed=n)
    held = SCALES[scale](arrange(images))
    source = list(held) if as_list else held
    layout = Layout.of(source)
    np.testing.assert_array_equal(as_images(source), images, strict=True)
    np.testing.assert_array_equal(layout.as_given(images[None]), arrange(images)[None])
    (many, many_single), (one, one_single) = layout.read(source), layout.read(source[0])
    np.testing.assert_allclose(many, images / 255, atol=1e-3)
    np.testing.assert_allclose(one, images[:1] / 255, atol=1e-3)
    assert (many.dtype, many_single, one_single) == (np.float32, False, True)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, float])
def test_zeros_and_ones_are_black_and_white(dtype):
    bits = random_images() > 127
    np.testing.assert_array_equal(as_images(bits.astype(dtype)), 255 * bits)


def test_flat_rows_are_square_or_one_line_unless_a_shape_is_given():
    images = random_images(2)
    flat = images.reshape(5, -1)
    assert as_images(pd.DataFrame(flat[:, :49])).shape == (5, 1, 7, 7)
    assert as_images(flat.tolist()).shape == (5, 1, 1, 84)
    np.testing.assert_array_equal(as_images(flat, (2, 6, 7)), images)
    assert as_images(np.ones((5, 8, 6, 3)), (8, 6, 3)).shape == (5, 8, 6, 3)
    with pytest.raises(DataError, match=r"cannot be read as \(1, 6, 7\)"):
        as_images(flat, (6, 7))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("frames.npy", "not str"),
        ([], "empty"),
        (np.ones(5), "not an image"),
        (np.ones((5, 2, 3, 6, 7)), "not an image"),
        (sparse.csr_array(np.eye(4)), "dense array"),
        ([np.ones((3, 3)), np.ones((3, 4))], "one shape"),
        ([["a", "b"]], "numbers"),
        ([[0, 1], [0, np.nan]], "Row 1 .* NaN"),
        (np.ma.masked_equal([[0, 1], [0, 2]], 2), "Row 1 .* NaN"),
        ([[-1.0, 1.0]], "from -1 to 1"),
        ([[0, 1.3]], "from 0 to 1.3"),
        ([[0, 4095]], "from 0 to 4095"),
        (np.broadcast_to(0, (5, 300, 300)), "limit is 65,536"),
        (np.broadcast_to(0, (10**6, 100, 100)), "10.0 GB"),
    ],
)
def test_what_is_not_images_is_refused(source, message):
    with pytest.raises(DataError, match=message):
        as_images(source)


def test_later_images_may_be_noisy_missing_dark_or_on_the_other_scale():
    images = random_images()[:, 0]
    of_bytes, of_floats = Layout.of(images), Layout.of(images / 255)
    noisy = images + np.random.default_rng(0).normal(0, 50, images.shape)
    noisy[2] = np.nan
    for layout in (of_bytes, of_floats):
        for later in (noisy, noisy / 255):
            np.testing.assert_allclose(layout.read(later)[0][:, 0], noisy / 255, atol=1e-6)
    assert np.isnan(of_bytes.read(noisy[2])[0]).all()
    assert of_bytes.read(np.ones((6, 7), np.uint8))[0].max() == pytest.approx(1 / 255)
    with pytest.raises(DataError, match="far outside"):
        of_floats.read(images * 100.0)
    with pytest.raises(DataError, match=r"shape \(6, 7\)"):
        of_bytes.read(np.ones((7, 6)))


def test_floats_are_converted_without_a_float_copy(monkeypatch):
    monkeypatch.setattr("bayesembed.data.images._BLOCK", 2**14)
    frames = list(np.random.default_rng(0).random((500, 32, 32)))
    tracemalloc.start()
    images = as_images(frames)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * images.nbytes
    np.testing.assert_allclose(images[:, 0] / 255, frames, atol=0.501 / 255)
