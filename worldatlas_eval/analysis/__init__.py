"""Everything that metrics share about one rollout, each part computed once and on first use."""

from worldatlas_eval.analysis.rollout import RolloutAnalysis, analyze_memory_rollout

__all__ = ["RolloutAnalysis", "analyze_memory_rollout"]
