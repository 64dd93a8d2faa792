"""`ogive demo`: the whole job, on real data that scikit-learn ships."""

from pathlib import Path
from typing import Annotated

import typer

from ogive.cli._first_run import compiling_ahead
from ogive.cli._outputs import OWN_REPORT, REPORT, check_destination
from ogive.cli._terminal import note, progress, say

_SOURCE = "the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004)"
# scikit-learn calls the last six s1 to s6.
_COLUMNS = (
    *("age", "sex", "body mass index", "blood pressure", "total cholesterol", "LDL", "HDL"),
    *("cholesterol / HDL", "log triglycerides", "blood sugar"),
)
_TARGET = "progression after a year"
_SHOWN_ROWS = 3
_REPORT = Path("ogive-demo.html")


def demo(
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"The HTML report. Default: {_REPORT}.")
    ] = None,
) -> None:
    """Fit real data, score the model on held-out rows, and write a report."""
    check_destination(report or _REPORT, REPORT if report else OWN_REPORT)
    report = report or _REPORT
    say(f"Predicting the {_TARGET} in {_SOURCE}.")
    note("The first run compiles some code, which later runs reuse.")
    with progress("starting") as show, compiling_ahead():
        from sklearn.datasets import load_diabetes
        from sklearn.model_selection import train_test_split

        from ogive.report import evaluate
        from ogive.tabular import DistributionRegressor

        X, y = load_diabetes(return_X_y=True, scaled=False)
        *parts, y_train, y_test = train_test_split(X, y, test_size=0.25, random_state=0)
        train, test = (dict(zip(_COLUMNS, part.T, strict=True)) for part in parts)
        model = DistributionRegressor(random_state=0).fit(train, y_train, progress=show)
        evaluation = evaluate(model, test, y_test)
        evaluation.write_report(report, target=_TARGET, source=f"held-out patients in {_SOURCE}")
        quantiles = model.predict_quantiles(test, [0.05, 0.5, 0.95])
    say(f"\n{model.summary()}\n\nOn held-out patients:\n{evaluation}\n")
    for outcome, (low, median, high) in zip(y_test[:_SHOWN_ROWS], quantiles, strict=False):
        say(f"Predicted {median:.0f}, with 90% from {low:.0f} to {high:.0f}; was {outcome:.0f}.")
    say(f"\nThe report, with plots, is in {report}.")
