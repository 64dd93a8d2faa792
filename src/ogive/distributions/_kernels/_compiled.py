"""Compiled forms of the special functions that dominate large jobs."""

import math

import numpy as np
import scipy

from ogive._jit import inline, kernel
from ogive._typing import Floats
from ogive.distributions._checks import least
from ogive.distributions._kernels._fast_normal import normal_excess
from ogive.distributions._kernels._polyline import frozen

# Smaller jobs stay with SciPy, and never wait for a kernel to compile or load.
WORTH_COMPILING = 4096
# Past this the continued fraction loses digits.
LARGEST_DF = 1e4
_HALF, _PI = np.array(0.5), np.array(np.pi)
_ROOT_HALF, _LOG_MEAN_SIZE = np.array(math.sqrt(0.5)), np.array(math.log(2 / math.pi) / 2)


def normal_distance(z: Floats) -> Floats:
    """E|z + Z| for a standard normal Z."""
    if z.size < WORTH_COMPILING:
        w = z * _ROOT_HALF
        return z * scipy.special.erf(w) + np.exp(_LOG_MEAN_SIZE - w * w)
    return _normal_distance(frozen(z.ravel())).reshape(z.shape)


def student_peak(df: Floats) -> Floats:
    """Student's density at 0."""
    return scipy.special.poch(df * _HALF, _HALF) / np.sqrt(_PI * df)


def student_cdf(df: Floats, z: Floats) -> Floats:
    """Student's CDF, with full relative accuracy in the lower tail."""
    if z.size < WORTH_COMPILING or not np.all((df > 0) & (df <= LARGEST_DF)):
        # Past 1e100 the tail is a power law to full precision, and z squared would overflow.
        if least(z) > -1e100:
            return scipy.special.stdtr(df, z)
        far = np.maximum(-z / 1e100, 1.0)
        return scipy.special.stdtr(df, z / far) * far**-df
    arrays = np.broadcast_arrays(z, df, student_peak(df))
    return _student_cdf(*(frozen(array.ravel()) for array in arrays)).reshape(arrays[0].shape)


@kernel
def _normal_distance(z: Floats) -> Floats:
    result = np.empty(len(z))
    for i in range(len(z)):
        result[i] = abs(z[i]) + 2 * normal_excess(z[i])
    return result


@kernel
def _student_cdf(z: Floats, df: Floats, peak: Floats) -> Floats:
    result = np.empty(len(z))
    for i in range(len(z)):
        tail = student_tail(z[i], df[i], peak[i])[0]
        result[i] = tail if z[i] < 0 else 1 - tail
    return result


@inline
def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function, for x below its mean."""
    top, bottom, old_top, old_bottom = 1.0, 1.0 - (a + b) * x / (a + 1.0), 1.0, 1.0
    value = top / bottom
    for m in range(1, 1000):
        middle = a + 2 * m
        shared = x / ((middle - 1.0) * middle * (middle + 1.0))
        even, odd = m * (b - m) * (middle + 1.0) * shared, (a + m) * (a + b + m) * (1.0 - middle)
        old_top, old_bottom = top + even * old_top, bottom + even * old_bottom
        top, bottom = old_top + odd * shared * top, old_bottom + odd * shared * bottom
        previous, value = value, top / bottom
        if abs(value - previous) <= 1e-14 * value:
            break
        if abs(bottom) < 1e-100:
            top, bottom = top * 1e100, bottom * 1e100
            old_top, old_bottom = old_top * 1e100, old_bottom * 1e100
    return value


@inline
def _student_centre(size: float, df: int, near: float) -> float:
    """P(|T| < size) for a whole number of degrees of freedom, which is a finite sum."""
    total, term = 0.0, 1.0
    for k in range(2 + df % 2, df + 1, 2):
        total += term
        term *= near * ((k - 1) / k)
    tangent = size / math.sqrt(df)
    if df % 2:
        return (math.atan(tangent) + tangent * near * total) * (2 / math.pi)
    return tangent * math.sqrt(near) * total


@inline
def student_tail(z: float, df: float, peak: float) -> tuple[float, float]:
    """The tail beyond |z| and the density."""
    size = abs(z)
    ratio = z * z / df
    log_base = math.log1p(ratio) if size < 1e100 else 2 * math.log(size) - math.log(df)
    power = peak * math.exp(-0.5 * df * log_base)
    near = 1 / (1 + ratio)
    if size > 1e100:
        return power / math.sqrt(df), power * math.sqrt(df) / size
    density = power * math.sqrt(near)
    if df <= 30 and size < 3 and df == math.floor(df):
        return 0.5 - 0.5 * _student_centre(size, int(df), near), density
    if ratio * (df + 2) > 3:
        return size * density / df * _beta_fraction(df / 2, 0.5, near), density
    return 0.5 - size * density * _beta_fraction(0.5, df / 2, ratio * near), density
