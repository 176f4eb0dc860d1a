"""Former names, now in `bulk.study.result`."""

from genewinnow.bulk.study.result import KEPT, QUESTIONS, REGIMES, STRATEGIES, Study

StudyFindings = Study

__all__ = ["KEPT", "QUESTIONS", "REGIMES", "STRATEGIES", "StudyFindings"]
