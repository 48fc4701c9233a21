import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from worldatlas_eval import UsageError, load_config
from worldatlas_eval.core.loops import CAMERA_PATHS
from worldatlas_eval.core.manifest import load_manifest
from worldatlas_eval.core.normalization import Normalization


@pytest.fixture
def file(tmp_path):
    def write(text, name="mine"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def test_the_shipped_configs_differ_in_these_values():
    ours, theirs = load_config("default").settings, load_config("worldatlas").settings
    assert {key: getattr(theirs, key) for key in vars(ours) if getattr(ours, key) != getattr(theirs, key)} == {
        "dialect": "worldatlas",
        "ignore_overlays": False,
        "refuse_wrong_tracks": False,
        "refuse_short_videos": False,
        "estimate_intrinsics": False,
        "keystroke_rules": "published",
        "translation_floor": 0,
        "accept_slow_returns": False,
        "accept_jump_cuts": True,
        "closure_quick_side": None,
        "closure_max_rotation_degrees": 0,
        "closure_max_translation_ratio": 0,
        "half_life_confirmed": False,
        "max_depth_ratio": None,
        "closure_model": "by_baseline",
        "closure_unmatched": "skip",
        "closure_reference_width": None,
        "texture_model": "vgg19",
    }


def test_a_config_as_windows_saves_it_changes_only_what_it_names(file, tmp_path):
    file("extends: worldatlas\nsettings:\n  dino_weights: Weights.safetensors\n", "base.yaml")
    text = "\ufeffextends: base.yaml\r\n\r\nsettings:\r\n  icp_tolerance: 1e-4\r\n  texture_model: None\r\n"
    config = load_config(file(text + "normalization:\r\n  memory_scene_f1: {lower: 0.2}\r\n"))
    assert (config.settings.icp_tolerance, config.settings.texture_model) == (1e-4, None)
    assert (config.settings.translation_floor, config.settings.max_scored_pairs) == (0, 24)
    assert config.settings.dino_weights == str(tmp_path / "Weights.safetensors")
    assert config.normalization["memory_scene_f1"].apply(0.6) == pytest.approx(0.5)
    assert load_config(file("")).settings == load_config().settings


def test_extends_may_go_through_eight_files(file):
    for number in range(9):
        last = file(f"extends: {f'./{number - 1}' if number else 'worldatlas'}", str(number))
    assert load_config(last.with_name("7")).settings == load_config("worldatlas").settings
    with pytest.raises(UsageError, match="more than 8 files"):
        load_config(last)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("settings: {max_pair_distanse: 1}", "Did you mean 'max_pair_distance'"),
        ("max_scored_pairs: 3", "belongs under `settings:`"),
        ("settings: {max_scored_pairs: many}", "settings.max_scored_pairs is 'many'"),
        ("settings: {mse_tau: .nan}", "settings.mse_tau"),
        ("settings: {closure_model: worst}", "Choose from: best, by_baseline"),
        ("settings: {progress_upper: 0.01}", "above progress_lower"),
        ("settings:\n  fps: 1\n  fps: 2", "line 3: .*given twice"),
        ("settings:\n\tfps: 1", "line 2"),
        ("settings: {crop: [0, 60, 0, 60]}", "settings.crop"),
        ("settings: {crop: [0.5, 0, 0.5, 0]}", "leaves too little"),
        ("- a list", "must be a mapping"),
        ("extends: worldatles", "Did you mean 'worldatlas'"),
        ("extends: ./mine", "circle"),
        ("normalization: {memory_scene_f2: {}}", "Did you mean 'memory_scene_f1'"),
        ("normalization: {memory_scene_f1: {lower: 0, error_ref: 1}}", "not both"),
        ("normalization: {memory_scene_f1: {lower: 1}}", "upper must be above lower"),
        ("settings: !!python/object/apply:os.getcwd []", "not valid YAML"),
        pytest.param("[" * 5000, "nested deeper", id="nesting"),
        pytest.param(BOMB, "aliases", id="aliases"),
        pytest.param("#" * 2**21, "over the limit", id="size"),
    ],
)
def test_a_bad_config_names_its_key_or_line(file, text, message):
    with pytest.raises(UsageError, match=f"mine.*{message}"):
        load_config(file(text))


@pytest.mark.parametrize(
    ("rule", "raw", "expected"),
    [
        ({}, 0.3, 0.3),
        ({"lower": 0.2, "upper": 0.6}, 0.3, 0.25),
        ({"lower": 0.2, "upper": 0.6}, 0.9, 1),
        ({"upper": 2, "higher_is_better": False}, 0.5, 0.75),
        ({"error_ref": 0.5}, 0.5, 0.5),
        ({"error_ref": 0.1, "higher_is_better": False}, 0.3, 0.25),
        ({"error_ref": 1, "error_from": "one_plus_inverse"}, 0.25, 0.25),
        ({"error_ref": 1, "error_from": "one_plus_inverse"}, 0, 0),
        ({"error_ref": 1}, 1.5, 1),
    ],
)
def test_normalization(rule, raw, expected):
    assert Normalization(**rule).apply(raw) == pytest.approx(expected)


@given(st.floats(-1, 2), st.floats(0, 1), st.sampled_from([{}, {"lower": 0.3}, {"error_ref": 0.2}]))
def test_normalization_keeps_order_and_range(raw, gain, rule):
    assert 0 <= Normalization(**rule).apply(raw) <= Normalization(**rule).apply(raw + gain) <= 1


def test_the_shipped_manifest():
    samples = load_manifest("longseq_memory_60s_examples")
    assert len(samples) == 10
    assert all(sample.camera_path == CAMERA_PATHS[sample.loop] for sample in samples)
    assert [sample.sample_id for sample in samples if sample.style == "stylized"] == [
        "memory-palindrome_loop-memory_pool_397"
    ]


def test_json_and_mixed_json_lines_give_the_same_samples(file):
    rows = [{"sample_id": "b", "scene": "café"}, {"sample_id": "a", "camera_path": ["pan_right"] * 12}]
    clean = load_manifest(file(json.dumps({"samples": rows})))
    messy = [{"sample_id": "other/one", "suite": "physics"}, *(row | {"style": float("nan"), "x": [1]} for row in rows)]
    text = "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in messy)
    assert load_manifest(file(text)) == clean
    assert [(sample.sample_id, sample.loop) for sample in clean] == [("a", "yaw_loop_360"), ("b", None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"sample_id": "a"}\n\n{"sample_id": "a"}', "line 3: duplicate sample_id 'a', also at line 1"),
        ('{"sample_id": "a"}\n{"sample_id": "b", "prediction_stem": "a"}', "duplicate prediction_stem"),
        ('{"sample_id": "a"}\n{"sample_id": }', "line 2: not valid JSON"),
        ('{"samples": [{"scene": "a"}]}', "sample 1: .*sample_id"),
        ('{"sample_id": "../a"}', "plain name"),
        ('{"sample_id": "a", "prediction_stem": "/a"}', "plain name"),
        ('{"sample_id": "a", "suite": "physics"}', "no samples of the suite memory_loop. It has: physics"),
        ('{"rows": []}', "expected"),
        ("", "no samples"),
        pytest.param("[" * 100_000, "nested deeper", id="nesting"),
    ],
)
def test_a_bad_manifest_names_its_line(file, text, message):
    with pytest.raises(UsageError, match=f"mine.*{message}"):
        load_manifest(file(text))
