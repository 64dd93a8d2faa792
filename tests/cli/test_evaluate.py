import re

import numpy as np
import pytest


def test_results_break_down_by_a_column_that_the_model_never_saw(ogive, houses, model_file):
    agents = np.where(np.arange(len(houses)) % 3, "Ash", "\x1b[2JOak")
    prices = houses["price"] * np.where(agents == "Ash", 1, 2)
    houses.assign(agent=agents, price=prices).to_csv("sold.csv", index=False)
    printed = ogive("evaluate", model_file, "sold.csv", "--by", "Agent").out
    actual, ratio = re.search(r"\n\\x1b\[2JOak +\d+ +([\d.,]+) +\S+ +\*(\S+)", printed).groups()
    assert float(actual.replace(",", "")) == pytest.approx(prices[agents != "Ash"].mean(), rel=1e-3)
    assert float(ratio) == pytest.approx(2, rel=0.1)
    assert (
        "cannot name the target" in ogive("evaluate", model_file, "sold.csv", "--by", "price").err
    )
