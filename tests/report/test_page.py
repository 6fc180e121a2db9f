import html
import re

import numpy as np
import pandas as pd

import pessopt
from tests.evaluation.logs import tidy


def page(tmp_path, log, **keywords):
    result = pessopt.learn(log, report=tmp_path / "report.html", **keywords)
    source = (tmp_path / "report.html").read_text(encoding="utf-8")
    text = re.sub(r"<style>.*</style>|<[^>]*>", "", source, flags=re.S)
    return result, source, " ".join(html.unescape(text).split())


def test_it_opens_with_the_verdict_and_ends_with_the_solver(tmp_path):
    result, _, text = page(tmp_path, tidy(600, 1), corruption=0.01, reward_range=(0, 1))
    parts = [
        "The policy improves on the logger",
        f"{result.pessimistic_value:.3g}",
        f"{result.logged_value:.3g}",
        "Confidence 95%",
        "Advantage survives",
        "It chooses",
        result.assumptions[0],
        "Solver details",
    ]
    assert re.search(".*".join(map(re.escape, parts)), text)
    share, edge = re.search(
        r"right in (\d+)% of cases, mostly where x is at least (\S+)\.", text
    ).groups()
    assert abs(int(share) - 50) < 8
    assert abs(float(edge)) < 0.15


def test_no_improvement_is_said_plainly(tmp_path):
    table = tidy().assign(reward=np.random.default_rng(1).random(600))
    _, _, text = page(tmp_path, table, corruption=0.05)
    assert "The log does not show an improvement" in text
    assert "Keep the logger" in text


def test_a_users_text_stays_text(tmp_path):
    table = tidy(600, 1).replace({"right": "<script>r"})
    table["<img src=x>"] = np.where(table.pop("x") > 0, "<i>a", "<i>b")
    table["episode"] = "<u>" + table.episode.astype(str)
    table.loc[3, "reward"] = 50.0
    _, source, text = page(tmp_path, table, corruption=0.01)
    assert not re.search("<script|<img|<u>|<i>[ab]|https?:", source)
    for shown in ("<script>r", "<img src=x> is", "<u>3"):
        assert shown in text


def test_costs_dates_and_blanks(tmp_path):
    table = tidy(600, 1)
    table["day"] = pd.Timestamp("2020-06-01") + pd.to_timedelta((table.pop("x") * 90).round(), "D")
    table["lab"] = np.where(table.index % 3, table.index % 7, np.nan)
    table["spent"] = 1 - table.pop("reward")
    _, _, text = page(tmp_path, table, corruption=0, cost="spent", reward_range=(0, 1))
    assert "Policy: at most" in text
    assert re.search(r"where day is at least 2020-0[56]-\d\d", text)


def test_an_array_log_and_a_mixture(tmp_path):
    log = pessopt.generate(episodes=90, features=10, horizon=2, attack="gross").log
    _, _, text = page(tmp_path, log, corruption=0.1, mixture=True, iterations=3)
    assert "9 of the episodes are suspects" in text
