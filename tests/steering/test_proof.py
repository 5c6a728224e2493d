"""The test that decides whether steering takes over, against simulated outcomes and SciPy."""

import numpy as np
import pytest
from scipy import special

from groundmem.steering.proof import log_evidence, standing


def pairs(random, steered, alone, count=100):
    return ((random.random(count) < steered).astype(int) - (random.random(count) < alone)).tolist()


def test_the_evidence_is_the_beta_mixture():
    wins, losses = np.random.default_rng(0).integers(0, 900, (2, 50))
    truth = special.betaln(wins + 2, losses + 2) - special.betaln(2, 2) + (wins + losses) * np.log(2)
    assert log_evidence(wins, losses) == pytest.approx(truth, abs=1e-8)


def test_it_takes_over_where_it_helps_and_hardly_ever_by_chance():
    random, looks = np.random.default_rng(0), range(10, 101, 10)

    def share(steered, alone, mode):
        runs = [pairs(random, steered, alone) for _ in range(150)]
        return np.mean([any(standing(run[:count]).mode == mode for count in looks) for run in runs])

    assert share(0.5, 0.5, "on") <= 0.05
    assert share(0.65, 0.3, "on") >= 0.9
    assert share(0.3, 0.65, "off") >= 0.9


def test_a_decision_is_given_up_when_the_latest_pairs_turn():
    modes = [standing([1, 0] * 40 + [-1] * losses).mode for losses in (0, 5, 6, 20)]
    assert modes == ["on", "on", "testing", "off"]


def test_after_stepping_back_two_wins_reopen_the_test():
    modes = [standing([-1] * 9 + [1] * wins).mode for wins in (0, 1, 2, 12)]
    assert modes == ["off", "off", "testing", "on"]


def test_the_interval_covers_the_true_gain():
    random = np.random.default_rng(1)
    intervals = np.array([standing(pairs(random, 0.6, 0.4, 30)).interval for _ in range(400)])
    assert 0.93 <= np.mean((intervals[:, 0] <= 0.2) & (intervals[:, 1] >= 0.2)) <= 0.98
