"""Every class that format 1 could store, with its attributes. This is history: never change it."""

from typing import NamedTuple


class Layout(NamedTuple):
    """The attributes of a class, as names between spaces.

    An estimator has all of `fitted`, with one of `either`, or none. Where a failed fit could leave
    some of them behind, `sign` is the one that shows a finished fit.
    """

    always: str
    fitted: str = ""
    sometimes: str = ""
    sign: str = ""
    either: str = ""

    def names(self) -> set[str]:
        """Every attribute that an instance could have."""
        return set(f"{self.always} {self.fitted} {self.sometimes} {self.either}".split())


def _cdf(options: str, fitted: str) -> Layout:
    return Layout(
        f"basis measure cv random_state n_jobs {options}",
        f"basis_ measure_ _names cv_curve_ support_ loss_ weights_ statistics_ {fitted}",
        # Statistics that were put together by hand record no columns.
        "n_features_in_ feature_names_in_",
        sign="weights_",
    )


def _sparse_gaussian(options: str, fitted: str = "") -> Layout:
    return Layout(
        f"penalty fit_intercept refit cv n_jobs {options}",
        "n_features_in_ encoding_ terms_ noise_ group_labels_ intercept_ support_ "
        f"inverse_scale_coef_ scale_range_ effects_ penalty_ objective_ dual_gap_ {fitted}",
        "feature_names_in_ cv_curve_",
        either="coef_ phi_",
    )


_PENALISED = "penalty form weights delta", "penalty_ coef_ objective_ dual_gap_"
_JOINT = "groups volatility solver dictionary delta"

ESTIMATORS = {
    "DistributionRegressor": Layout(
        "experts bounds cv random_state n_jobs",
        "n_features_in_ bounds_ column_kinds_ table_ forecaster_ scores_ background_ "
        "shown_columns_",
        "feature_names_in_ target_name_ id_names_ labels_",
    ),
    "CDFMixture": _cdf("max_components shrinkage", ""),
    "CDFLasso": _cdf(*_PENALISED),
    "CDFDantzig": _cdf(*_PENALISED),
    "CDFRidge": _cdf(*_PENALISED),
    "CDFElasticNet": _cdf(f"{_PENALISED[0]} l2_penalty", f"{_PENALISED[1]} l2_penalty_"),
    "HeteroscedasticLasso": _sparse_gaussian(f"{_JOINT} mean random_state"),
    "HeteroscedasticDantzig": _sparse_gaussian(f"{_JOINT} mean random_state"),
    "DiffusionLasso": _sparse_gaussian(_JOINT, "is_known_ dt_"),
    "WeightedLasso": _sparse_gaussian("random_state sigma"),
    "DantzigSelector": _sparse_gaussian("random_state sigma"),
    "ScaledLasso": _sparse_gaussian("random_state"),
    "SqrtLasso": _sparse_gaussian("random_state"),
    "ScaledDantzig": _sparse_gaussian("random_state"),
}

_PARTS = {
    "CVCurve": "option values loss error chosen",
    "UnsavedSplitter": "description",
    "cdf.Statistics": "measure weight mass_above singles pairs n_rows columns",
    "distributions.Bernoulli": "shape p",
    "distributions.Censored": "shape dist low high",
    "distributions.Gamma": "shape concentration scale",
    "distributions.Joined": "members owners axis shape",
    "distributions.Laplace": "shape loc scale",
    "distributions.LocationScale": "shape standard loc scale",
    "distributions.LogNormal": "shape log_loc log_scale",
    "distributions.Logistic": "shape loc scale",
    "distributions.Mixture": "shape components weights",
    "distributions.NegativeBinomial": "shape rate size",
    "distributions.Normal": "shape loc scale",
    "distributions.Poisson": "shape rate",
    "distributions.Quantiles": "levels shape values",
    "distributions.Samples": "shape values weights",
    "distributions.StudentT": "shape df loc scale",
    "heteroscedastic.Additive": "n_knots",
    "heteroscedastic.BlockVolatility": "column edges",
    "heteroscedastic.Blocks": "keys edges levels",
    "heteroscedastic.Encoding": "levels dates",
    "heteroscedastic.GivenNoise": "places parts source",
    "heteroscedastic.HatVolatility": "column knots",
    "heteroscedastic.LearntNoise": "drivers knots curves limits",
    "heteroscedastic.Pairwise": "n_knots pair_knots",
    "heteroscedastic.PeriodicVolatility": "column period harmonics",
    "heteroscedastic.Terms": "count levels knots pair_knots pair_means",
    "measures.Discrete": "nodes weights",
    "measures.Gaussian": "loc scale",
    "measures.Lebesgue": "",
    "measures.LowerTail": "threshold scale",
    "measures.Uniform": "low high",
    "measures.UpperTail": "threshold scale",
    "pooling.Forecasts": "tasks models members rules outsiders notes",
    "pooling.Labels": "codes names kind",
    "pooling.Members": "blocks levels block place",
    "pooling.PiecewiseLinear": "shape x p",
    "pooling.Record": (
        "forecasts weight scale times round _size stray _loss_weight y scores _variance _spread "
        "_excess _strayed _equal _count _losses"
    ),
    "pooling.Rules": (
        "round_column date_column horizon_unit lag levels minimum maximum integer added_columns "
        "spellings"
    ),
    "pooling.Truth": "labels values notes",
    "tabular.Additive": "offset columns knots heights",
    "tabular.Analogues": "source shape seen",
    "tabular.Atom": "value share stack link",
    "tabular.Average": "members",
    "tabular.BoostedTrees": "offset columns cuts values",
    "tabular.ConstantSpread": "size",
    "tabular.DateCode": "time cycles",
    "tabular.Forecaster": (
        "stack spread components weights reach grid levels stretch cv_curve atoms"
    ),
    "tabular.Forest": "roots columns cuts links",
    "tabular.ForestMember": "expert view scale outcomes",
    "tabular.IndicatorCode": "levels marked",
    "tabular.KernelMachine": "precisions centres coef offset",
    "tabular.LevelCode": "levels scores",
    "tabular.Linear": "offset coef",
    "tabular.LocalQuantiles": "anchors table",
    "tabular.Member": "expert view scale",
    "tabular.Neighbours": "source",
    "tabular.Network": "layers",
    "tabular.NumberCode": "middle unit marks_missing typical",
    "tabular.Pairwise": "additive pairs coef",
    "tabular.Rounded": "shape unrounded grid",
    "tabular.Scores": "rows crps baseline_crps coverage",
    "tabular.Shaped": "source shape record",
    "tabular.Spread": "middles units columns view additive correction limits",
    "tabular.Stack": "scale reach members weights blur",
    "tabular.Supplied": "source",
    "tabular.SuppliedMember": "expert view scale",
    "tabular.TableCode": "codes starts",
    "tabular.TextCode": "words coef",
    "tabular.View": "columns bent origins units gains shifts",
    "tabular.WorkingScale": "kind origin unit centre width",
}

CLASSES = {
    **ESTIMATORS,
    **{name: Layout(attributes) for name, attributes in _PARTS.items()},
    "bases.CrossFitted": Layout(
        "models scales shape", "models_ errors_ names_ widths_", sign="widths_"
    ),
    "bases.LeastSquares": Layout("", "centre_ intercept_ coef_"),
    "bases.LocationScaleGrid": Layout("locations scales shape centre spread"),
    "bases.Precomputed": Layout("names"),
    "pooling.ForecastPool": Layout(
        "shrinkage max_members scale half_life screen exclude include",
        "notes_ _record _truth _names n_outcomes_ weights_",
        sign="weights_",
    ),
}

# Format 2 puts a prefix on every kind. A rule may name another kind than these.
NEW_KINDS = {
    **{name: f"{'cdf' if 'CDF' in name else 'heteroscedastic'}.{name}" for name in ESTIMATORS},
    "DistributionRegressor": "tabular.DistributionRegressor",
    "CVCurve": "estimator.CVCurve",
    "UnsavedSplitter": "storage.UnsavedSplitter",
    "tabular.Rounded": "distributions.Rounded",
}
