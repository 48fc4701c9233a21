"""OUT folders with chosen scores, for testing what is made from records."""

import msgspec
from msgspec import Raw

import worldatlas_eval as wa
from worldatlas_eval.core.loops import CAMERA_PATHS, completed
from worldatlas_eval.core.outdir import OutDir
from worldatlas_eval.core.records import FORMAT, MetricResult, Reason, Record, StoredConfig, Summary
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.run.cache_keys import CacheKeys
from worldatlas_eval.suites.memory_loop.suite import GATE, HEADLINE

LOOPS = list(CAMERA_PATHS)


def result(value, status="official"):
    if value is None:
        return unmeasured("missing_depth")
    return MetricResult(value, value, status, "planted", None, Raw(b"{}"))


def record(number, score, gate=1.0, estimated=False, **metrics):
    """All four memory metrics get `score`, unless one is named."""
    status = "experimental" if estimated else "official"
    sample = completed(
        Sample(sample_id=f"memory-{LOOPS[number % 6]}-{number:03d}", scene=("city", "forest")[number % 2])
    )
    values = {GATE: gate} | dict.fromkeys(HEADLINE, score) | metrics
    results = {name: one if isinstance(one, MetricResult) else result(one, status) for name, one in values.items()}
    fields = msgspec.structs.asdict(sample)
    return Record(**fields, format=FORMAT, model="", estimated_poses=estimated, metrics=results)


def unmeasured(code):
    return MetricResult(None, None, "not_applicable", "planted", Reason(code, "Planted."), Raw(b"{}"))


def bare(number, suite="memory_loop", **metrics):
    """With only these results."""
    return msgspec.structs.replace(record(number, 0.0), suite=suite, metrics=metrics)


def plant(out, model, records, config="default", suite="memory_loop", **summary_fields):
    resolved = wa.load_config(config)
    summary = Summary(
        **dict.fromkeys(("memory_score", "gate_rate", "provisional", "device", "precision", "vipe_results")),
        format=FORMAT,
        version=wa.__version__,
        model=model,
        suite=suite,
        total=len(records),
        memory_bounds=(0, 1),
        metrics={},
        weights={},
        results_folder="/nowhere",
        unmatched_videos=[],
        config=msgspec.convert(msgspec.to_builtins(resolved), StoredConfig),
        config_fingerprint="planted",
        protocol=CacheKeys(resolved, "auto", OutDir(out), suite).protocol,
        **summary_fields,
    )
    (out / model).mkdir(parents=True, exist_ok=True)
    (out / model / "summary.json").write_bytes(msgspec.json.encode(summary))
    (out / model / "scores.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(records))


def plant_scores(out, model, scores):
    plant(out, model, [record(number, float(score)) for number, score in enumerate(scores)])
