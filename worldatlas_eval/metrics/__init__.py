"""The metrics. Listing them imports no numerical library: each metric imports what it needs when it runs."""

from worldatlas_eval.metrics.registry import Metric, Score, all_metrics, metric, select_metrics

__all__ = ["Metric", "Score", "all_metrics", "metric", "select_metrics"]
