"""What may be asked of an agent at any time."""

from groundmem.agent.episode import LiveEpisode
from groundmem.lessons import Preamble
from groundmem.memory import Decision
from groundmem.plans.planning import Planning
from groundmem.progress import Event, Plan


class AgentStatus:
    """The reading half of `Agent`."""

    _episode: LiveEpisode | None
    _planning: Planning | None
    _shadow: bool
    _has_lessons: bool

    @property
    def plan(self) -> Plan | None:
        """The plan of the episode in hand, or None before the first."""
        return self._episode.progress.plan if self._episode else None

    @property
    def pointer(self) -> int:
        """How many subgoals are done."""
        return self._episode.progress.pointer.index if self._episode else 0

    @property
    def subgoal(self) -> str | None:
        """The subgoal in hand. None without a plan, or once it is done."""
        subgoal = self._episode and self._episode.progress.subgoal
        return subgoal.text if subgoal else None

    @property
    def done(self) -> bool:
        """Whether the pointer has passed the last subgoal."""
        return self._episode is not None and self._episode.progress.subgoal is None

    @property
    def stuck(self) -> bool:
        """Too many rejections, or a placement that cannot be judged. It goes on watching."""
        return self._episode is not None and self._episode.progress.pointer.stuck

    @property
    def verifying(self) -> bool:
        """A verdict is pending. It is taken in by the next `observe`, `infer` or `wait` after it has come."""
        return self._episode is not None and self._episode.progress.verifying

    @property
    def planning(self) -> bool:
        """The planner has given no plan yet. One that comes is taken in by `observe`, `infer` or `wait`."""
        return self._planning is not None and not self._planning.passed_over

    @property
    def left_to_a_person(self) -> list[str]:
        """The plan's subgoals that no verifier can judge, and that wait for `confirm`."""
        return list(self._episode.progress.left_to_a_person) if self._episode else []

    @property
    def holding(self) -> bool:
        """Whether `infer` now holds the arm instead of asking the policy."""
        return (self.done or self.stuck or self.verifying or self.planning) and not self._shadow

    @property
    def events(self) -> list[Event]:
        """This episode's verdicts so far, oldest first."""
        return list(self._episode.progress.events) if self._episode else []

    @property
    def faults(self) -> list[str]:
        """What could not be verified, recalled or stored in this episode."""
        return list(self._episode.trace.faults) if self._episode else []

    @property
    def recalled(self) -> Decision | None:
        """What memory offered at the start of this episode."""
        return self._episode.recalled if self._episode else None

    @property
    def preamble(self) -> Preamble:
        """The lessons that were recalled at the start of this episode, for you to give to the policy.

        With `lessons` given, reading this counts as showing them, so the episode's outcome scores them.
        """
        if self._episode is None:
            return Preamble()
        experience = self._episode.experience
        experience.shown |= self._has_lessons and not self._episode.finished
        return experience.preamble
