"""Is the carried thing the one that the subgoal names?"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from groundmem.perception.by_name import boxes
from groundmem.perception.by_name.examples import Examples
from groundmem.perception.by_name.palette import agreement
from groundmem.perception.by_name.photo import Thing
from groundmem.perception.by_name.phrase import Phrase
from groundmem.perception.by_name.view import Lineup, View
from groundmem.perception.colours import HUES
from groundmem.verifiers.base import Attempt, Verdict

_SEEN = -3.0
"""The score from which a thing is plainly what a name says."""
_SUITED = -2.0
"""The fit below which a thing is no rival, since other names suit it far better."""
_UNLIKE = -3.0
"""The fit below which a thing does not look like what an everyday name says."""
_RECOGNISED = -1.0
"""The score from which a thing is the one that the examples show."""
_SURE = 0.5
"""The lead over every other thing from which the carried one is known to be the named one."""
_COLOURLESS, _COLOURED = 0.03, 0.3
"""The shares of a thing below which it lacks a colour, and above which it has it."""
_SPOKEN_FOR = 2.5
"""The best thing for another of the plan's names is a rival only if this name fits it so much better."""
_TWINS = 0.9
"""The agreement of their palettes from which two things of one size cannot be told apart."""


class Identity(NamedTuple):
    """How well the name fits the carried thing, and the best of the things that were not carried."""

    score: float
    rival: Thing | None = None
    rival_score: float = -np.inf
    sure: bool = False
    """The carried thing was seen apart from the others, and has no twin among them."""
    miscoloured: bool = False
    """The rival has the name's colour, and the carried thing has none of it."""
    unlike: bool = False
    """The detector knows the name, and others suit the carried thing far better."""

    @property
    def confirmed(self) -> bool:
        """Whether the name fits the carried thing well, and plainly better than any other."""
        return self.sure and not self.unlike and self.score > max(self.rival_score + _SURE, _SEEN - 1)

    def is_wrong(self, by: float) -> bool:
        """Whether the named thing is plainly seen elsewhere, and fits the name better `by` so much."""
        doubt = max(_SEEN - self.rival_score, 0)
        outscored = doubt < 1 and self.rival_score > self.score + by + doubt
        return self.rival is not None and (self.miscoloured or outscored)


def identify(views: Sequence[View], examples: Examples, other_names: Sequence[Phrase]) -> Identity:
    """By the examples if one of the things in view is like them, and otherwise by the name's words."""
    lineups = [lineup for view in views for lineup in _lineups(view, other_names)]
    if not lineups:
        return Identity(-np.inf)
    if examples:
        by_look = _compare(lineups, lambda thing: examples.score(thing.crop))
        if max(by_look.score, by_look.rival_score) > _RECOGNISED:
            return by_look
    name = views[0].name
    hues = [colour for colour in name.colours if colour in HUES]
    ruled_out = any(all(map(view.rules_out, hues)) for view in views)
    found = _compare(lineups, lambda thing: thing.score(name), hues, ruled_out)
    found = found._replace(unlike=name.is_everyday and _carried_fit(lineups, name) < _UNLIKE)
    # The plainest thing in view scores best under any name, even one that suits nothing.
    suited = found.rival is None or found.miscoloured or found.rival.fit(name) > _SUITED
    return found if suited else found._replace(rival=None)


def wrong_object(attempt: Attempt, carried: Sequence[Thing], identity: Identity) -> Verdict:
    """The verdict when the identity `is_wrong`."""
    name = attempt.subgoal.object
    assert name is not None and identity.rival is not None
    marks = [*(thing.mark("taken instead") for thing in carried), identity.rival.mark(name)]
    reason = f"it took something else, and the {name} stayed"
    return Verdict("failed", reason, attempt.showing(marks), marks=marks, wrong_object=True)


def _lineups(view: View, other_names: Sequence[Phrase]) -> Iterator[Lineup]:
    """Without the plan's other things. A basket may fit "cream cheese box" better than any grocery does."""
    for lineup in view.lineups:
        things, rivals = [*lineup.others, *lineup.carried], lineup.others
        for name in other_names if rivals and not view.from_above else ():  # It may not have them in view.
            best = max(things, key=partial(Thing.score, name=name))
            if best.fit(name) > best.fit(view.name) - _SPOKEN_FOR:
                rivals = [thing for thing in rivals if not boxes.alike(thing.box, best.box)]
        yield lineup._replace(others=rivals)


def _carried_fit(lineups: Sequence[Lineup], name: Phrase) -> float:
    """Over its two best photos. Any name fits some doubtful box, so scores count from the plainest one's."""
    seen = [one.carried for one in lineups if one.carried and one.sure]
    fits = [
        max(thing.score(name) for thing in things) - max(thing.salience for thing in things)
        for things in seen or [one.carried for one in lineups if one.carried]
    ]
    return float(np.mean(sorted(fits)[-2:])) if fits else 0.0


def _compare(
    lineups: Sequence[Lineup],
    score: Callable[[Thing], float],
    hues: Sequence[str] = (),
    ruled_out: bool = False,
) -> Identity:
    """One photo's scores are noisy, so each side is given the mean of its two best photos.

    `hues` are the name's colours, and `ruled_out` says that a camera has seen the carried thing lack them.
    """

    def best_of_each(groups: Sequence[Sequence[Thing]]) -> list[Thing]:
        return [max(things, key=score) for things in groups if things]

    def mean(things: Sequence[Thing]) -> float:
        return float(np.mean(sorted(map(score, things))[-2:])) if things else -np.inf

    sure = [lineup for lineup in lineups if lineup.sure]
    carried = best_of_each([lineup.carried for lineup in sure or lineups])
    rivals = best_of_each([lineup.others for lineup in lineups])
    if not carried or not rivals:
        return Identity(mean(carried))
    rival, rival_score = max(rivals, key=score), mean(best_of_each([one.others for one in sure]) or rivals)
    if any(_are_twins(rival, thing) for thing in carried):
        return Identity(mean(carried), None, rival_score)
    lacking = all(thing.share_of(hue) < _COLOURLESS for thing in carried for hue in hues)
    miscoloured = (ruled_out or (bool(sure) and lacking)) and any(
        rival.share_of(hue) > _COLOURED for hue in hues
    )
    return Identity(mean(carried), rival, rival_score, bool(sure), miscoloured)


def _are_twins(first: Thing, second: Thing) -> bool:
    alike = boxes.same_size(first.box, second.box, 2) and agreement(first.palette, second.palette) > _TWINS
    return first.photo is second.photo and alike
