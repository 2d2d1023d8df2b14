import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from app.storage.arrays import pack_aligned, pack_samples, unpack_channels

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=30)


def as_strided_channels(rows):
    return {f"c{index:02}": row[::-2] for index, row in enumerate(rows)}


@given(arrays(float, SHAPES, elements=st.floats(-1e12, 1e12) | st.just(np.nan)))
def test_channels_come_back_to_a_millionth_of_their_range_even_from_strided_views(rows):
    views = as_strided_channels(rows)
    rounded = {name: values.astype(np.float32) for name, values in views.items()}
    np.testing.assert_equal(unpack_channels(pack_aligned(views)), rounded)
    for name, values in unpack_channels(pack_samples(views)).items():
        known = views[name][~np.isnan(views[name])]
        tolerance = 1e-6 * np.ptp(known) + 1e-14 * np.abs(known).max() + 1e-22 if known.size else 0
        np.testing.assert_allclose(values, views[name], rtol=0, atol=tolerance)


@given(arrays(int, SHAPES, elements=st.integers(-400_000, 400_000)), st.integers(0, 8))
def test_samples_that_were_written_with_six_digits_come_back_exactly(rows, decimals):
    channels = as_strided_channels(rows / 10**decimals)
    np.testing.assert_equal(unpack_channels(pack_samples(channels)), channels)


def test_a_spike_does_not_coarsen_the_other_samples():
    channels = {"force": np.r_[np.arange(100) / 1000, 1e9]}
    np.testing.assert_equal(unpack_channels(pack_samples(channels)), channels)
