"""Branch-free normal functions for vectorised kernels.

They are accurate to 5e-15 in absolute terms and are zero past 8.5 standard deviations, so
they are unfit for far tails and logarithms. `tools/fit_normal_rationals.py` makes the coefficients.
"""

from ogive._jit import inline

_END = 8.5

_TAIL_TOP = (
    0.9576032806985739,
    0.2534513537444993,
    0.05677827884861493,
    -0.004911896711716833,
    -0.00033650176493013454,
    -9.145195962629846e-05,
    1.7658173309163556e-05,
    -8.354180877290104e-07,
    1.0308013167435302e-08,
)
_TAIL_BOTTOM = (
    1.0,
    0.314540388886344,
    0.093628470407597,
    0.0067057184082618205,
    0.0015524792580683172,
    2.4181702800517047e-05,
    1.5744841620749757e-05,
    -2.9491413222652927e-07,
    7.081197125975668e-08,
)
_EXCESS_TOP = (
    0.9441845270914478,
    0.0872006778885232,
    0.04197661227959276,
    -0.006129314951647671,
    0.0003627498321280119,
    -0.00011177917050848198,
    1.5232834801213075e-05,
    -7.705712877542499e-07,
    1.3106010836893227e-08,
)
_EXCESS_BOTTOM = (
    1.0,
    0.17068767996799866,
    0.07259781370298743,
    0.0022474595235038807,
    0.0013548677492416542,
    -3.00676527458524e-05,
    1.4133642660035231e-05,
    -4.47414632451452e-07,
    5.3274823857036796e-08,
)


@inline
def _polynomial(c: tuple[float, ...], z: float) -> float:
    low = c[0] + z * (c[1] + z * (c[2] + z * c[3]))
    high = c[4] + z * (c[5] + z * (c[6] + z * (c[7] + z * c[8])))
    square = z * z
    return low + square * square * high


@inline
def _falling(top: tuple[float, ...], bottom: tuple[float, ...], z: float) -> float:
    size = abs(z)
    value = _polynomial(top, size) / _polynomial(bottom, size)
    value *= value
    value *= value
    value *= value
    # NaN, which comes of 0 / 0 at a point mass, also takes the second arm.
    return value * value if size < _END else 0.0


@inline
def normal_cdf(z: float) -> float:
    """P(Z <= z)."""
    tail = _falling(_TAIL_TOP, _TAIL_BOTTOM, z)
    return tail if z < 0.0 else 1.0 - tail


@inline
def normal_excess(z: float) -> float:
    """E max(Z - |z|, 0), so that E|m + s Z| = |m| + 2 s normal_excess(m / s)."""
    return _falling(_EXCESS_TOP, _EXCESS_BOTTOM, z)
