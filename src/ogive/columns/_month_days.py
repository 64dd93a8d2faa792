"""Rules that name one day of every month, such as the 15th or the Friday before.

A rule is a *day*, counted from 1 or back from -1, and a *roll* that moves it to a fitting weekday.
Days and months are counted from 1970. Model files hold a rule as `make_rule` numbers it.
"""

from typing import Any

import numpy as np

from ogive._typing import Indices

WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")
# Rolls 0 to 6 go to the nearest such weekday. Under `_COUNTED`, only business days are counted.
_FIXED, _BEFORE, _AFTER, _NEAREST, _AFTER_IN_MONTH, _COUNTED = range(7, 13)
_BUSINESS_ROLLS = {
    _BEFORE: ("preceding", "the Friday before"),
    _AFTER: ("following", "the Monday after"),
    _NEAREST: ("following", "the nearest weekday"),
    _AFTER_IN_MONTH: ("modifiedfollowing", "the Monday after, within the month"),
}
_WEEK_OF_MONTH = {4: "first", 11: "second", 18: "third", 25: "fourth", -4: "last"}  # by middle day
_DAYS = [1, -1, 15, *sorted(set(range(2, 31)) - {15}, key=lambda day: day % 5 > 0), -2, -3, -4]


def make_rule(day: int, roll: int) -> int:
    return 100 * roll + 50 + day


def _cost(day: int, roll: int) -> int:
    """How much less likely a rule is than a plain day of the month, in nats."""
    if roll < _FIXED:
        return 3 if day in _WEEK_OF_MONTH else 5 if abs(day) == 1 else 9
    return {_FIXED: 0, _BEFORE: 2, _AFTER: 2}.get(roll, 4) + 4 * (day < -1)


_RANKED = sorted(
    ((day, roll) for day in _DAYS for roll in range(13) if roll != _COUNTED or day <= 20),
    key=lambda pair: _cost(*pair),
)
RULES = np.array([make_rule(*pair) for pair in _RANKED])  # the simplest first
ROLLS = RULES // 100
COSTS = {make_rule(*pair): _cost(*pair) for pair in _RANKED}


def days_in(rules: Indices, months: Indices) -> Indices:
    """The day that each rule names for its month. It may lie in the month before or after."""
    (rules, row), (months, column) = distinct(rules), distinct(months)
    start, end = (_convert(months + k, "M", "D") for k in (0, 1))
    table = np.empty((len(rules), len(months)), np.int64)
    for roll in np.unique(rules // 100).tolist():
        day = rules[chosen := rules // 100 == roll, None] % 100 - 50
        days = np.where(day > 0, np.minimum(start + day, end) - 1, end + day)
        if roll < _FIXED:
            days += (roll - days + 3) % 7 - 3
        elif roll == _COUNTED:
            days = _business_days(np.where(day > 0, start, end), day - (day > 0), "following")
        elif roll != _FIXED:
            days -= (roll == _NEAREST) & (days % 7 == WEEKDAYS.index("Saturday"))
            days = _business_days(days, 0, _BUSINESS_ROLLS[roll][0])
        table[chosen] = days
    return table[row, column]


def months_of(days: Indices, rules: Indices | None = None) -> Indices:
    """The months of these days, or those for which their rules named them."""
    if rules is not None:
        rules, row = distinct(rules)
        months = np.arange(28 * 12)  # after which the weekdays repeat
        spill = months_of(days_in(rules[:, None], months)) - months
        days = days - 7 * (spill.min(axis=1) + spill.max(axis=1))[row]
    days, place = distinct(days)
    return _convert(days, "D", "M")[place]


def rule_days(days: Indices) -> Indices:
    """A row for each of `RULES`, of the days that it names in and around these days' months."""
    return days_in(RULES[:, None], np.unique(np.unique(months_of(days))[:, None] + [-1, 0, 1]))


def best_rules(
    days: Indices, series: Indices, usual: int | None = None, weights: Indices | int = 1
) -> Indices:
    """For each series, the rule that names most of its days: the `usual` one, or the simplest."""
    from scipy.sparse import csr_array

    days, place = distinct(days)
    named = rule_days(days)
    rule, month = np.nonzero(np.isin(named, days))
    names = csr_array(
        (np.ones(len(rule), np.int64), (np.searchsorted(days, named[rule, month]), rule)),
        shape=(len(days), len(RULES)),
    )
    votes = csr_array((np.full(len(place), weights), (series, place))) @ names
    liked = np.arange(len(RULES))[::-1]
    if usual is not None:
        liked = np.lexsort(np.array([liked, usual // 100 == ROLLS, usual == RULES])).argsort()
    scores = np.maximum.reduceat(votes.data * len(RULES) + liked[votes.indices], votes.indptr[:-1])
    return RULES[liked.argsort()[scores % len(RULES)]]


def describe_rules(rules: Indices) -> str:
    """Such as 'days 15 and the last, or the Friday before', or 'the third Friday'."""
    phrases = []
    for roll in dict.fromkeys((rules // 100).tolist()):
        days = (rules[rules // 100 == roll] % 100 - 50).tolist()
        words = [str(d) if d > 0 else "the last" + f" but {-d - 1}" * (d < -1) for d in days]
        noun = "business " * (roll == _COUNTED) + "day" + "s" * (len(days) > 1)
        phrase = f"the last {noun}" if days == [-1] else f"{noun} {_listed(words)}"
        if roll < _FIXED and set(days) <= set(_WEEK_OF_MONTH):
            phrase = f"the {_listed([_WEEK_OF_MONTH[day] for day in days])} {WEEKDAYS[roll]}"
        elif roll < _FIXED:
            phrase = f"the {WEEKDAYS[roll]} nearest {phrase}"
        elif roll in _BUSINESS_ROLLS:
            phrase += f", or {_BUSINESS_ROLLS[roll][1]}"
        phrases.append(phrase)
    return ", and ".join(phrases)


def distinct(values: Indices) -> tuple[Indices, Indices]:
    """`np.unique` and its inverse, without a sort, for numbers that lie close together."""
    least = values.min() if values.size else 0
    seen = np.bincount((values := values - least).ravel()) > 0
    return np.flatnonzero(seen) + least, (np.cumsum(seen) - 1)[values]


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _convert(counts: Indices, unit: str, to: str) -> Indices:
    return counts.astype(f"datetime64[{unit}]").astype(f"datetime64[{to}]").view(np.int64)


def _business_days(days: Indices, later: Any, roll: Any) -> Indices:
    return np.busday_offset(days.astype("datetime64[D]"), later, roll).view(np.int64)
