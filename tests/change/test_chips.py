import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from terrablink.change.cues.chips import encode_jpegs


@given(st.integers(1, 20), st.integers(0, 99))
def test_chips_that_are_encoded_together_are_each_ones_own_jpeg(count, seed):
    pictures = np.random.default_rng(seed).integers(0, 256, (count, 40, 80, 3), np.uint8)
    assert encode_jpegs(pictures) == [encode_jpegs(picture[None])[0] for picture in pictures]
