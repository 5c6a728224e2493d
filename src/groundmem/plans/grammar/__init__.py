"""From an instruction's words to subgoals."""
