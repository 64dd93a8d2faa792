"""ogive and its peers behind one call: fit on a frame, return a function from rows to forecasts.

A forecast has `quantiles(levels)` and `crps(y)`. Each library is imported only when it is used.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.model_selection import train_test_split


def crps_from_quantiles(forecast, y):
    """Each row's CRPS, as twice the mean pinball loss at 200 levels."""
    levels = (np.arange(200) + 0.5) / 200
    errors = y[:, None] - forecast.quantiles(levels)
    return 2 * np.mean(errors * (levels - (errors < 0)), axis=1)


@dataclass
class NormalForecast:
    loc: np.ndarray
    scale: np.ndarray

    def quantiles(self, levels):
        return self.loc[:, None] + self.scale[:, None] * norm.ppf(levels)

    def crps(self, y):
        z = (y - self.loc) / self.scale
        return self.scale * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - 1 / np.sqrt(np.pi))


@dataclass
class ForestForecast:
    forest: object
    X: np.ndarray

    def quantiles(self, levels):
        return self.forest.predict(self.X, quantiles=list(levels))

    def crps(self, y):
        return crps_from_quantiles(self, y)


@dataclass
class OgiveForecast:
    model: object
    X: pd.DataFrame

    def quantiles(self, levels):
        return self.model.predict_quantiles(self.X, levels)

    def crps(self, y):
        return self.model.predict_distribution(self.X).crps(y)


def numeric_encoder(X):
    """One-hot categories and median imputation, for the peers that take only numbers."""
    medians = pd.get_dummies(X).astype(float).median()

    def encode(rows):
        wide = pd.get_dummies(rows).reindex(columns=medians.index, fill_value=0)
        return wide.astype(float).fillna(medians).to_numpy()

    return encode


def fit_ngboost(X, y, tuned=False):
    from ngboost import NGBRegressor

    encode = numeric_encoder(X)
    # Four times the default rate reaches as far in 500 rounds as its paper's 2,000 do.
    options = {"learning_rate": 0.04, "early_stopping_rounds": 25} if tuned else {}
    model = NGBRegressor(verbose=False, random_state=0, **options).fit(encode(X), y)
    rounds = model.best_val_loss_itr + 1 if tuned else None
    return lambda rows: NormalForecast(**model.pred_dist(encode(rows), max_iter=rounds).params)


def fit_quantile_forest(X, y):
    from quantile_forest import RandomForestQuantileRegressor

    encode = numeric_encoder(X)
    forest = RandomForestQuantileRegressor(random_state=0, n_jobs=-1).fit(encode(X), y)
    return lambda rows: ForestForecast(forest, encode(rows))


def fit_catboost(X, y):
    from catboost import CatBoostRegressor

    categories = list(X.select_dtypes(exclude="number").columns)
    X_fit, X_stop, y_fit, y_stop = train_test_split(X, y, test_size=0.2, random_state=0)
    model = CatBoostRegressor(
        loss_function="RMSEWithUncertainty",
        cat_features=categories,
        early_stopping_rounds=50,
        verbose=False,
        allow_writing_files=False,
    ).fit(X_fit, y_fit, eval_set=(X_stop, y_stop))

    def forecast(rows):
        mean, variance = model.predict(rows).T
        return NormalForecast(mean, np.sqrt(variance))

    return forecast


def fit_ogive(X, y, experts="auto"):
    from ogive.tabular import DistributionRegressor

    return partial(OgiveForecast, DistributionRegressor(experts=experts, random_state=0).fit(X, y))


MODELS = {
    "ogive": fit_ogive,
    "additive": partial(fit_ogive, experts="additive"),
    "ngboost": fit_ngboost,
    "ngboost-tuned": partial(fit_ngboost, tuned=True),
    "quantile-forest": fit_quantile_forest,
    "catboost": fit_catboost,
}
