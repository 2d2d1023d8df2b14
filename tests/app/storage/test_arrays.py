import gzip

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from app.storage.arrays import pack_channels, pack_text, unpack_channels, unpack_text

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=30)


def as_strided_channels(rows):
    return {f"c{index:02}": row[::-2] for index, row in enumerate(rows)}


@given(arrays(float, SHAPES, elements=st.floats(-1e12, 1e12) | st.just(np.nan)))
def test_channels_come_back_to_a_millionth_of_their_range_even_from_strided_views(rows):
    views = as_strided_channels(rows)
    exact, derived = (unpack_channels(pack_channels(views, recorded)) for recorded in (views, ()))
    assert list(exact) == list(derived) == list(views)
    for name, values in exact.items():
        known = views[name][~np.isnan(views[name])]
        tolerance = 1e-6 * np.ptp(known) + 1e-14 * np.abs(known).max() + 1e-22 if known.size else 0
        np.testing.assert_allclose(values, views[name], rtol=0, atol=tolerance)
        np.testing.assert_allclose(derived[name], views[name], rtol=0, atol=100 * tolerance)


@given(arrays(int, SHAPES, elements=st.integers(-400_000, 400_000)), st.integers(0, 8))
def test_samples_that_were_written_with_six_digits_come_back_exactly(rows, decimals):
    channels = as_strided_channels(rows / 10**decimals)
    np.testing.assert_equal(unpack_channels(pack_channels(channels, channels)), channels)


def test_a_spike_does_not_coarsen_the_other_samples():
    channels = {"force": np.r_[np.arange(100) / 1000, 1e9]}
    np.testing.assert_equal(unpack_channels(pack_channels(channels, channels)), channels)


@given(
    st.lists(
        st.sampled_from([b",", b"\n", b"\r\n", b";", b"-1.25", b"7", b"x" * 60]) | st.binary(), min_size=1
    )
)
def test_text_of_any_shape_comes_back_byte_for_byte(pieces):
    text = b"".join(pieces).replace(b"\0", b"") or b"1"
    assert unpack_text(pack_text(text)) == text


def test_a_real_lap_takes_under_two_thirds_of_its_gzip(real_data):
    text = (real_data / "laps/melbourne/p01-damp-race-27.csv").read_bytes()
    assert unpack_text(pack_text(text)) == text
    assert len(pack_text(text)) < len(gzip.compress(text)) * 2 / 3
