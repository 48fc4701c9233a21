"""Rendered rollouts whose truth is known, for the demo, the tests and the benchmarks."""

from worldatlas_eval.synthetic.behaviours import BEHAVIOURS, Rollout
from worldatlas_eval.synthetic.export import render_all, render_rollout

__all__ = ["BEHAVIOURS", "Rollout", "render_all", "render_rollout"]
