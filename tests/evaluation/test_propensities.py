import numpy as np
import pytest

import pessopt
from benchmarks.coverage_cases import ONE_STEP
from pessopt.clock import Clock
from pessopt.evaluation.study import study_log
from tests.evaluation.logs import tidy


def logger_of(table, **keywords):
    return study_log(pessopt.read_log(table), 0.0, **keywords).logger_model


@pytest.mark.parametrize(
    ("family", "model"),
    [
        ("logger uses 40 of 120", "a ridge logit"),
        ("logger uses 8 of 500", "a lasso logit"),
        ("logger uses a product", "boosted trees"),
    ],
)
def test_each_kind_of_logger_finds_its_model(family, model):
    logger = logger_of(ONE_STEP[family](np.random.default_rng(0)).log)
    assert logger.model == model
    assert logger.doubt > 0.1


def test_a_random_logger_is_in_no_doubt():
    logger = logger_of(tidy())
    assert (logger.model, logger.doubt) == ("constant shares", 0)


def test_counts_follow_the_state_and_the_step():
    table = tidy(600).assign(x=lambda rows: np.where(rows.x > 0, "a", "b"))
    usual = np.where((table.x == "a") == (table.step == 0), "left", "right")
    table["action"] = np.where(np.arange(1200) % 5 < 4, usual, table.action)
    assert np.median(logger_of(table).taken) == pytest.approx(0.9, abs=0.04)


def test_unavailable_actions_have_no_probability():
    table = tidy().assign(allowed_right=lambda rows: rows.x > 0)
    table.loc[table.x <= 0, "action"] = "left"
    logger = logger_of(table)
    assert logger.model == "constant shares"
    assert logger.probabilities[:, 1] == pytest.approx(0.5 * (table.x > 0), abs=0.06)


def test_a_clock_that_has_run_out_leaves_the_logger_in_full_doubt():
    log = ONE_STEP["logger uses a product"](np.random.default_rng(0)).log
    assert logger_of(log, clock=Clock(0)).doubt > 10
