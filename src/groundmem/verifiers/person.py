"""Steps that nothing here can judge, such as folding and wiping."""

from groundmem.verifiers.base import Attempt, Verdict


class PersonVerifier:
    """Never knows, so the step waits for `agent.confirm()`."""

    def judge(self, attempt: Attempt) -> Verdict:
        return Verdict("unknown", "only a person or a VLM can judge this step")
