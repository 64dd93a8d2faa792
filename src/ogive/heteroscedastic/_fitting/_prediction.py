"""Finish a sparse linear fit for prediction: its dense part, its error, and its tails."""

from dataclasses import replace

import numpy as np

from ogive.heteroscedastic._data import Data
from ogive.heteroscedastic._fitting._dense import DenseMean, dense_if_affordable, dense_mean
from ogive.heteroscedastic._fitting._fit import Fit, Settings, bounded_noise
from ogive.heteroscedastic._fitting._linear_mean import POWERS, weights_do_harm
from ogive.heteroscedastic._fitting._refit import FittedMean, LinearMean
from ogive.heteroscedastic._noise._curves import (
    LearntNoise,
    NoiseLearner,
    earned_share,
    held_out_shift,
)
from ogive.heteroscedastic._noise._predictive import NoiseShape, tally


def finish(data: Data, fit: Fit, settings: Settings) -> Fit:
    """Complete a fit whose linear mean is by least squares on its selected groups."""
    groups, scales = fit.estimate.groups, fit.row_scales(data)
    settings = dense_if_affordable(settings, *data.terms.shape)
    fit = replace(fit, sought_dense=bool(settings.dense))
    mean: FittedMean = LinearMean(data, groups, scales)
    if mean.exact:
        return fit
    freedom = data.total - mean.size
    # Learnt weights were fitted to the sparse mean's errors, and would hide what it misses.
    learnt = scales if fit.noise is not None and np.ptp(scales) else None
    dense = dense_mean(data, groups, scales if fit.noise is None else scales**0, settings, learnt)
    if dense is not None:
        mean, fit = _with_dense_part(data, fit, dense)
    if data.exposure is not None:  # the user knows the noise, or it is a diffusion's
        return replace(fit, error=mean.error())
    basis = fit.basis(data, mean.centre)
    sds = 1 / (basis @ fit.estimate.alpha)
    if fit.noise is not None and fit.noise.drivers:
        sds *= np.exp(held_out_shift(data, fit.noise, mean.corrected_residuals(), mean.centre))
    errors = mean.held_out / np.sqrt(sds**2 + mean.held_out_variance())
    tails = NoiseShape.fit(tally(errors, data.weights), mean.optimism).estimated_on(freedom)
    return replace(fit, error=mean.error(), tails=tails)


def _with_dense_part(data: Data, fit: Fit, plain: DenseMean) -> tuple[DenseMean, Fit]:
    """Put a dense mean in the fit's place, and fit the noise again to its held-out errors."""
    if fit.noise is None:
        return plain, replace(fit, estimate=plain.estimate(fit.basis(data), fit.estimate.alpha))
    learner, mean, power, noise = NoiseLearner(data), plain, 0.0, LearntNoise()
    learner.update(plain.corrected_residuals(), plain.centre)
    if earned := earned_share(data, learner.noise, plain.corrected_residuals(), plain.centre):
        trust = np.sqrt(earned)  # the gain goes with the square of the curves' height
        scales = learner.noise.basis(data.inputs, plain.centre)[:, 0] ** trust
        for power in POWERS:
            mean = plain.reweighted(scales**power) if power else plain
            if not weights_do_harm(data, mean, plain):
                break
        if power:
            learner.update(mean.corrected_residuals(), mean.centre)
        curves = tuple(trust * curve for curve in learner.noise.curves or ())
        noise = bounded_noise(data, replace(learner.noise, curves=curves), mean)
    estimate = mean.estimate(noise.basis(data.inputs, mean.centre))
    return mean, replace(fit, estimate=estimate, noise=noise, power=power)
