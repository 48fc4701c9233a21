"""One sentence on why a metric has its value."""

from typing import Any

from worldatlas_eval.core.settings import Settings
from worldatlas_eval.results.aggregate import mean


def explain(metric: str, details: dict[str, Any], settings: Settings) -> str:
    """Empty for a metric from another package, or details that lack the figures."""
    try:
        return _sentence(metric, details, settings)
    except (KeyError, TypeError):
        return ""


def _sentence(metric: str, details: dict[str, Any], settings: Settings) -> str:
    pairs = details.get("per_pair", [])

    def average(part: str) -> str:
        return f"{mean(pair[part] for pair in pairs):.2f}"

    match metric:
        case "memory_return_gate":
            if not details["departed"]:
                needed = settings.min_departure_factor * settings.max_pair_distance
                return (
                    f"The camera never left: it got {details['departure']:.2f} from the start, short of {needed:.2f}."
                )
            if not details["returned"]:
                return "The camera left, and never came back to a pose it had been in."
            return f"The camera left, and {details['strict_pairs']} later poses came back to an earlier one."
        case "memory_revisit_fidelity":
            return f"Over {len(pairs)} pairs, DINOv2 gives {average('dino_similarity')} and SSIM {average('ssim')}."
        case "memory_scene_f1" | "scene_memory_f1" | "memory_covisible_f1":
            shares = f"{1 - details['retention']:.0%} of the first visit's points are lost, "
            shares += f"and {1 - details['precision']:.0%} of the second's are new."
            seen = details.get("comparable_share")
            return shares if seen is None else f"Both legs had {seen:.0%} of the points in view. Of those, {shares}"
        case "memory_geometric_closure":
            unmatched = sum(pair["matches"] < settings.min_sift_matches for pair in pairs)
            return f"{len(pairs) - unmatched} of {len(pairs)} pairs have enough matching features to test the geometry."
        case "memory_rendering_recovery":
            return f"Lightness scores {average('lightness_score')}, and colour {average('chroma_score')}."
        case "memory_half_life":
            fit = f"{details['floor']:.2f}, in {details['half_life_seconds']:.1f} s (R² {details['r_squared']:.2f})"
            return f"Fidelity falls half-way to its floor, {fit}."
        case "memory_revisit_consistency":
            return f"The ends agree to {details['closure']:.2f}. Progress in between is {details['progress']:.2f}."
        case "memory_aligned_fidelity":
            return f"Brought into one view, {details['comparable_share']:.0%} of each pair could be compared."
    return ""
