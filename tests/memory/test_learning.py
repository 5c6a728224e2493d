"""What feedback teaches."""

import itertools
import math

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from benchmarks.memory.feedback import HOUR, fitted_through_the_store, look_alikes, outcomes, practise
from groundmem.memory import Memory, Scoring
from groundmem.memory.staleness import find_shift, fit_half_life
from groundmem.memory.tables import trials

MEANS = Scoring(exploration=0)


def use(memory, success, key=(1, 0), plan_changed=None, **options):
    decision = memory.recall(key, k=1, **options)
    memory.feedback(decision.id, success, plan_changed=plan_changed)
    return decision


def test_feedback_finds_the_one_look_alike_that_helps(location):
    rng = np.random.default_rng(0)
    with Memory(location) as memory:
        query, helpful = look_alikes(memory, rng)
        assert np.mean(practise(memory, query, helpful, rng, 200)) >= 0.8
    with Memory(location) as memory:
        assert np.mean(practise(memory, query, helpful, rng, 20)) >= 0.8


def test_utility_and_risk_are_posterior_means_for_each_goal(memory):
    memory.add([1, 0], utility=0.5, risk=0.1)
    for success, changed in [(True, True), (False, True), (False, False), (None, True)]:
        use(memory, success, goal="pour " * 2000, plan_changed=changed)
    [pour], [other] = (
        memory.recall([1, 0], goal=goal, scoring=MEANS).chosen for goal in ("pour " * 2000, "stack")
    )
    assert (pour.trials, pour.utility, pour.risk) == pytest.approx((3, (1 + 1) / 5, (0.2 + 1) / 5))
    assert (other.trials, other.utility, other.risk) == (0, 0.5, 0.1)
    assert pour.uncertainty < other.uncertainty


def test_an_unknown_outcome_can_still_be_told_later(memory):
    memory.add([1, 0])
    memory.feedback(use(memory, None).id, True)
    assert memory.recall([1, 0]).chosen[0].trials == 1


def test_used_says_who_gets_the_credit(memory):
    memory.add_many([[1, 0], [1, 1], [1, 2]], id=list("abc"))
    memory.feedback(memory.recall([1, 0], k=2).id, True)
    memory.feedback(memory.recall([1, 0], k=2).id, True, used=["c"])
    memory.feedback(memory.recall([1, 0], k=2).id, True, used=[])
    assert {one.id: one.trials for one in memory.recall([1, 0]).candidates} == {"a": 1, "b": 0.1, "c": 1}


def test_a_new_memory_gets_tried_beside_a_proven_one(memory):
    memory.add([1, 0])
    for n in range(40):
        use(memory, n % 5 > 0)
    new = memory.add([1, 0])
    assert memory.recall([1, 0], scoring=MEANS).chosen[0].id != new
    assert memory.recall([1, 0]).chosen[0].id == new


@pytest.mark.parametrize(("said", "truth"), [(True, False), (None, True), (False, None)])
def test_a_relabelled_store_is_one_that_was_told_the_truth(new_store, said, truth):
    def lived(outcome):
        memory = Memory(new_store(), clock=lambda: 0)
        memory.add([1, 0])
        memory.decision = use(memory, outcome, plan_changed=True, episode="e")
        memory.add([0, 1], id="e", success=outcome, source="person")
        return memory

    with lived(said) as corrected, lived(truth) as right:
        assert corrected.content_hash() != right.content_hash()
        corrected.relabel("e", truth)
        corrected.feedback(corrected.decision.id, said)
        assert corrected.content_hash() == right.content_hash()
        assert corrected.environments() == right.environments()


def test_each_class_gets_its_own_half_life():
    rng = np.random.default_rng(0)
    with Memory(":memory:") as memory:
        for name, half_life in [("bench", HOUR), ("shelf", 720 * HOUR)]:
            fitted = fitted_through_the_store(memory, name, *outcomes(rng, half_life, 500))
            assert fitted == pytest.approx(half_life, rel=0.2)
        memory.add([1], tags={"environment": "shelf", "trial": -1}, time=2e7)
        [one] = memory.recall([1], where={"trial": -1}, now=2e7 + fitted).chosen
        assert one.staleness == pytest.approx(math.log(2))


def test_memories_that_age_together_are_not_taken_for_a_shift():
    ages, won = outcomes(np.random.default_rng(1), HOUR, 500)
    with Memory(":memory:") as memory:
        memory.add([1, 0], time=0)
        for step in np.argsort(ages):
            use(memory, won[step], now=ages[step])
        [known] = memory.environments().values()
    assert (known.shifted_at, known.half_life) == (None, pytest.approx(HOUR, rel=0.2))


def test_the_fit_agrees_with_a_general_optimiser():
    ages, won = outcomes(np.random.default_rng(3), 10.0, 500)

    def surprise(half_life):
        alive = np.exp2(-ages / half_life)
        return -np.log(np.where(won, alive, 1 - alive)).sum()

    expected = minimize_scalar(surprise, bounds=(1, 100)).x
    assert fit_half_life(ages, won.astype(float)) == pytest.approx(expected, rel=0.02)


def test_failures_that_ignore_age_give_no_half_life():
    rng = np.random.default_rng(0)
    for rate in (0, 0.3, 0.9, 1):
        assert fit_half_life(rng.uniform(0, 100, 500), (rng.random(500) < rate).astype(float)) is None


@pytest.mark.parametrize("unit", [1e-6, 3600, 1e9])
def test_the_half_life_is_right_in_any_unit_and_order(unit):
    ages, won = outcomes(np.random.default_rng(4), 10.0, 2000)
    for order in (np.argsort(ages), np.argsort(won)):
        assert fit_half_life(unit * ages[order], won[order].astype(float)) == pytest.approx(
            10 * unit, rel=0.1
        )


def test_a_shift_is_dated_and_noise_is_not_one():
    assert find_shift([1] * 50 + [0] * 3) is None
    assert find_shift([1] * 50 + [0] * 4 + [1] * 50 + [0] * 6) == 104
    rng = np.random.default_rng(0)
    assert [find_shift((rng.random(500) < rate).tolist()) for rate in (0.1, 0.5, 0.8)] == [None] * 3


def test_series_are_tested_apart_and_the_first_alarm_starts_both_anew():
    def alternating(first, second):
        return np.column_stack([first, second]).ravel(), None, [0, 1] * len(first)

    coin, falls = [1, 0] * 40, [1] * 75 + [0] * 5
    assert find_shift(alternating(coin, falls)[0]) is None
    assert find_shift(*alternating(coin, falls)) == 2 * 75 + 1
    assert find_shift(*alternating([1] * 60 + [0] * 20, [1] * 62 + [0] * 18)) == 2 * 60


def test_a_mild_shift_is_found_too():
    assert find_shift([1] * 100 + [0, 1, 1] * 40) == 100


def test_a_drop_from_a_weak_start_is_found_and_steady_runs_raise_no_alarm():
    rng = np.random.default_rng(5)
    drops = [find_shift(rng.random(420) < np.repeat([0.5, 0.2], [300, 120])) for _ in range(50)]
    assert np.mean([start is not None and abs(start - 300) < 50 for start in drops]) >= 0.85
    alarms = [find_shift(rng.random(1000) < rate) for rate in (0.5, 0.7, 0.9) for _ in range(200)]
    assert np.mean([start is not None for start in alarms]) < 0.01


def test_after_a_run_of_failures_newer_memories_come_first(location, monkeypatch):
    monkeypatch.setattr(trials, "WINDOW", 40)
    with Memory(location, clock=itertools.count().__next__, scoring=MEANS) as memory:
        memory.add_many([[1, n / 1000] for n in range(30)], tags=[{"environment": "bench"}] * 30)
        memory.add([0, 1], tags={"environment": "shelf"})
        for _ in range(30):
            use(memory, True)
        first_failure = min((use(memory, False) for _ in range(6)), key=lambda one: one.time)
        assert memory.environments()["bench"].shifted_at == first_failure.time
        assert not memory.recall([0, 1]).chosen[0].suspect
        newer = memory.add([1, 1], tags={"environment": "bench"})
        decision = memory.recall([1, 0])
        assert [(one.id == newer, one.suspect) for one in decision.chosen] == [(True, False)] + [
            (False, True)
        ] * 2
        memory.feedback(decision.id, True, used=[cleared := decision.chosen[1].id])
        for _ in range(45):  # until the shift has left the window
            use(memory, True, key=(1, 1))
        assert memory.environments()["bench"].shifted_at == first_failure.time
        assert {one.id for one in memory.recall([1, 0]).candidates if not one.suspect} == {newer, cleared}


def test_an_alarm_destroys_nothing_and_earlier_outcomes_count_as_far_as_later_ones_agree():
    with Memory(":memory:", clock=itertools.count().__next__, scoring=MEANS) as memory:
        memory.add_many([[1, 0]] * 4, id=["good", "spoilt", "bad", "unlucky"])

        def tell(id, outcomes):
            for success in outcomes:
                memory.feedback(memory.recall([1, 0]).id, success, used=[id])
            return {one.id: one.utility for one in memory.recall([1, 0]).candidates}

        tell("bad", [False] * 4)
        tell("spoilt", [True] * 30)
        before = tell("good", [True] * 30)
        alarmed = tell("unlucky", [False] * 8)
        assert memory.environments()[""].shifted_at is not None
        assert alarmed["good"] > 0.7 and alarmed["bad"] < 0.35
        assert tell("good", [True] * 4)["good"] == pytest.approx(before["good"], abs=0.03)
        assert tell("spoilt", [False] * 2)["spoilt"] == pytest.approx(1 / 4, abs=0.01)
