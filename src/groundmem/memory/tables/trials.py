"""What feedback teaches. Each use of a memory is kept as a trial, and every estimate derives from those."""

import hashlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from groundmem.errors import StoreError
from groundmem.memory.database import Session, marks
from groundmem.memory.records import Decision, Environment
from groundmem.memory.staleness import find_shift, fit_half_life
from groundmem.memory.tables import cards
from groundmem.memory.tables.entries import Label

RUNNER_UP_WEIGHT = 0.1
"""With equal credit, memories that are always chosen together could never be told apart."""
WINDOW = 2000
"""How many of an environment's latest outcomes its half-life and shifts are judged from."""
CROSS_CHECK = "agree with what has just worked"
"""The goal of a recall that is made afterwards, to compare old memories with a new finding. Its outcomes have
a rate of their own, so they are tested for a shift apart from the others, and say nothing of ageing."""


class Evidence(NamedTuple):
    """A memory's weighted outcomes for one goal, since its environment last shifted."""

    trials: float = 0.0
    successes: float = 0.0
    harms: float = 0.0
    earlier: "Evidence | None" = None
    """Those from before the shift."""


def environments(session: Session, names: Collection[str] | None = None) -> dict[str, Environment]:
    """What outcomes have shown about each environment, or about those with these names."""
    among = "" if names is None else f"WHERE name IN ({marks(len(names))})"
    rows = session.query(
        f"SELECT name, half_life, shifted_at, outcomes FROM environments {among}", *names or ()
    )
    return {name: Environment(*fields) for name, *fields in rows}


def evidence(
    session: Session, ids: Sequence[str], goal: str, shifted_at: float | None
) -> dict[str, Evidence]:
    """By id, the outcomes of these memories for a goal. Untried ones are left out."""

    def summed(period: str, time: float) -> dict[str, Evidence]:
        rows = session.query(
            "SELECT memory, sum(weight), sum(weight * success), sum(weight * harmed) FROM trials "
            f"WHERE memory IN ({marks(len(ids))}) AND goal = ? AND {period} AND success IS NOT NULL "
            "GROUP BY memory",
            *(*ids, _short(goal), time),
        )
        return {id: Evidence(*sums) for id, *sums in rows}

    found = summed("time >= ?", -np.inf if shifted_at is None else shifted_at)
    for id, earlier in () if shifted_at is None else summed("time < ?", shifted_at).items():
        found[id] = found.get(id, Evidence())._replace(earlier=earlier)
    return found


def feedback(
    session: Session,
    id: str,
    success: int | None,
    plan_changed: int | None,
    used: list[str] | None,
    shown: list[str] | None = None,
) -> None:
    """Record how a decision ended. The first known outcome stands."""
    known = session.query("SELECT final FROM outcomes WHERE decision = ?", id)
    if not known or used is not None or shown is not None:
        found = cards.select(session, "WHERE id = ?", id)
        if not (found or known):
            raise cards.missing(id)
        if found and not (known and known[0][0]):
            _open_trials(session, found[0], used, shown)
    for (episode,) in session.query(
        "UPDATE outcomes SET measured = ?, plan_changed = coalesce(?, plan_changed), final = ? "
        "WHERE decision = ? AND final = 0 RETURNING episode",
        *(success, plan_changed, int(success is not None), id),
    ):
        for environment in sorted(_record_outcome(session, id, Label.overruling(session, episode))):
            refit(session, environment)


def follow_label(session: Session, episode: str) -> None:
    """Score an episode's decisions anew, from their own feedback and the episode's present label."""
    label, touched = Label.overruling(session, episode), set()
    unscored = "WHERE cards.episode = ? AND decision IS NULL"
    for card in cards.select(session, unscored, episode) if label else ():
        # Such a one without feedback was never applied.
        if card.where.get("kind") not in ("correction", "steering"):
            _open_trials(session, card, None, None)
    for (id,) in session.query("SELECT decision FROM outcomes WHERE episode = ?", episode):
        touched |= _record_outcome(session, id, label)
    for environment in sorted(touched):
        refit(session, environment, lasting=False)


def _short(goal: str) -> str:
    """A whole prompt may serve as a goal, but would not fit in the database's index."""
    return goal if len(goal) <= 150 else hashlib.sha256(goal.encode()).hexdigest()


def _open_trials(session: Session, card: Decision, used: list[str] | None, shown: list[str] | None) -> None:
    seen = [one.id for one in card.chosen if shown is None or one.id in shown]
    weights = {id: RUNNER_UP_WEIGHT if rank else 1.0 for rank, id in enumerate(seen)}
    if used is not None:
        if unoffered := set(used) - {one.id for one in card.candidates}:
            raise StoreError(f"`used` names {sorted(unoffered)}, which decision {card.id} did not offer.")
        weights = dict.fromkeys(used, 1.0)
    session.query(
        "INSERT INTO outcomes (decision, episode, final) VALUES (?, ?, 0) ON CONFLICT DO NOTHING",
        *(card.id, card.episode),
    )
    session.query("DELETE FROM trials WHERE decision = ?", card.id)
    session.many(
        "INSERT INTO trials (decision, memory, goal, environment, time, age, weight) "
        "SELECT ?, id, ?, environment, ?, ? - time, ? FROM memories WHERE id = ? ON CONFLICT DO NOTHING",
        [
            (card.id, _short(card.goal or ""), card.time, card.time, weight, id)
            for id, weight in weights.items()
        ],
    )


def _record_outcome(session: Session, decision: str, label: Label | None) -> set[str]:
    """Give a decision and its trials their outcome, and return their environments."""
    told = "SELECT measured, plan_changed FROM outcomes WHERE decision = ?"
    [(success, changed)] = session.query(told, decision)
    if label:
        # A correction is scored by its own try, and any other recall by the whole episode.
        used = "SELECT 1 FROM trials JOIN memories ON id = memory WHERE decision = ? AND tags LIKE ?"
        is_try = session.query(used, decision, '%"kind":"correction"%')
        success = label.of_try(success) if is_try else label.said
    session.query("UPDATE outcomes SET success = ? WHERE decision = ?", success, decision)
    rows = session.query(
        "UPDATE trials SET success = ?, harmed = ? WHERE decision = ? RETURNING environment",
        *(success, int(success == 0 and changed == 1), decision),
    )
    return {name for (name,) in rows}


def refit(session: Session, environment: str, *, lasting: bool = True) -> None:
    """Judge an environment anew. A decision counts once, however many of the environment's memories it used.

    A `lasting` shift is remembered after it has left the window. One that a label causes must go with it.
    """
    rows = session.query(
        "SELECT time, avg(age), min(success), max(goal) = ? FROM trials "
        "WHERE environment = ? AND weight = 1 AND success IS NOT NULL "
        "GROUP BY time, decision ORDER BY time DESC, decision DESC LIMIT ?",
        *(CROSS_CHECK, environment, WINDOW),
    )
    times, ages, successes, checks = np.array(rows[::-1], dtype=float).reshape(-1, 4).T
    ages, tries = ages.clip(0), checks == 0
    half_life = fit_half_life(ages[tries], successes[tries])
    ceilings = np.exp2(-ages / half_life).tolist() if half_life else None
    shift = find_shift(successes.tolist(), ceilings, checks.tolist())
    [(last_shift,)] = session.query("SELECT max(last_shift) FROM environments WHERE name = ?", environment)
    shifted_at: float | None
    if shift is not None:
        shifted_at = float(times[shift])
        # Failures caused by a shift do not show how fast memories age between shifts.
        ordinary = tries & ((times < shifted_at) | (times - ages >= shifted_at))
        half_life = fit_half_life(ages[ordinary], successes[ordinary])
    else:
        # A shift that has slid to the window's far end can no longer be seen, but it still happened.
        slid = len(rows) == WINDOW and last_shift is not None and last_shift < times[WINDOW // 2]
        shifted_at = last_shift if slid else None
    session.query(
        "INSERT INTO environments VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET "
        "half_life = excluded.half_life, shifted_at = excluded.shifted_at, outcomes = excluded.outcomes, "
        "last_shift = excluded.last_shift",
        *(environment, half_life, shifted_at, len(rows), shifted_at if lasting else last_shift),
    )
