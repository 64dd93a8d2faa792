"""Distributions passed through a monotone map."""

import pytest
from numpy.testing import assert_allclose

from ogive.distributions import Quantiles, Warped


@pytest.mark.parametrize("far", [1e3, 1e9, 1e15])
def test_the_mean_keeps_its_digits_when_the_map_has_far_ends(far):
    # Uniform on (0, 3), mapped to means of 0.5, 1 and 2 on its thirds.
    warped = Warped(
        Quantiles([0, 1], [0.0, 3.0]), [-far, 0, 1, 2, 3, far], [-far, 0, 1, 1, 3, far], [0, 0]
    )
    assert_allclose(warped.mean(), 3.5 / 3, rtol=1e-12)
