"""Verified progress and useful recall for robot policies whose weights stay frozen."""

from groundmem.agent import Agent
from groundmem.errors import Error
from groundmem.frame import Frame
from groundmem.lessons import Chat, Corrections, Dinov2, Lessons
from groundmem.memory import Between, Memory, Scoring
from groundmem.progress import (
    Attempt,
    Event,
    LearnedVerifier,
    Plan,
    Subgoal,
    Verdict,
    Verifier,
    VlmVerifier,
    backed_by,
    parse_instruction,
)
from groundmem.robot import Robot, Target, load_robot

__all__ = [
    "Agent",
    "Attempt",
    "Between",
    "Chat",
    "Corrections",
    "Dinov2",
    "Error",
    "Event",
    "Frame",
    "LearnedVerifier",
    "Lessons",
    "Memory",
    "Plan",
    "Robot",
    "Scoring",
    "Subgoal",
    "Target",
    "Verdict",
    "Verifier",
    "VlmVerifier",
    "backed_by",
    "load_robot",
    "parse_instruction",
]
