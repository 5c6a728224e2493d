from . import errors, logs, verifiers
from .agent import Agent
from .corrections.settings import Corrections
from .episode import Event
from .errors import Error
from .frame import Frame
from .lessons.settings import Lessons
from .memory import Between, Memory, Scoring
from .models.chat import Chat
from .models.dinov2 import Dinov2
from .plans import Kind, LlmPlanner, Plan, Planner, Subgoal, parse_instruction, register_kind
from .robot import Robot, Target, load_robot
from .scene_object import SceneObject, Whereabouts
from .steering import Steering
from .verifiers import Attempt, LearnedVerifier, Verdict, Verifier, VlmVerifier, backed_by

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
    "Kind",
    "LearnedVerifier",
    "Lessons",
    "LlmPlanner",
    "Memory",
    "Plan",
    "Planner",
    "Robot",
    "SceneObject",
    "Scoring",
    "Steering",
    "Subgoal",
    "Target",
    "Verdict",
    "Verifier",
    "VlmVerifier",
    "Whereabouts",
    "backed_by",
    "errors",
    "load_robot",
    "logs",
    "parse_instruction",
    "register_kind",
    "verifiers",
]
