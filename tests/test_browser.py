"""The report in Chromium, from disk and with no network."""

import json
import re
import shutil

import av
import numpy as np
import pytest
from in_process import command, no_workers
from planted import plant, plant_scores, record
from support import ALIGNED, FIDELITY, FOLLOWING, HALF_LIFE, QUICK, RECALL, decode, encode

import worldatlas_eval as wa
from worldatlas_eval.pages.publishing import slug

SHARP_NAME = "<img src=x onerror=alert(1)> & #1?"
LONG_NAME = "bare_" + "with_a_very_long_name_" * 6
SHARP_PROMPT = '</script><script>alert("x")</script> {{ 1 + 1 }}'
IDS = [f"memory-yaw_loop_180-room_{seed:03d}" for seed in range(6)]
VERDICTS = ["remembered", "forgot", "disobeyed", "disobeyed", "collapsed", "forgot"]


@pytest.fixture(scope="module")
def site(rendered, tmp_path_factory, dino_weights):
    """Every verdict and mixed gates; a provisional model; and an incomplete one with a broken and a moved video."""
    root = tmp_path_factory.mktemp("site")
    results = root / "results"
    for seed, behaviour in enumerate(("perfect", "forgets", "frozen", "never_returns", "forgets", "fades")):
        shutil.copytree(
            rendered(behaviour=behaviour, seed=seed, overlays=seed == 1).parent, results / "mixed", dirs_exist_ok=True
        )
    murky = results / "mixed" / f"{IDS[4]}.mp4"
    encode(murky, [frame // (1 if number < 25 else 12) for number, frame in enumerate(decode(murky))], fps=1)
    for seed in (0, 1):
        shutil.copytree(rendered(behaviour="relit", seed=seed).parent, results / SHARP_NAME, dirs_exist_ok=True)
    (results / SHARP_NAME / f"{IDS[2]}.mp4").write_bytes(b"no video")
    (results / LONG_NAME).mkdir()
    shutil.copy(rendered(seed=1), results / LONG_NAME)
    (root / "manifest.json").write_text(
        json.dumps([{"sample_id": name, "prompt_target": SHARP_PROMPT} for name in IDS])
    )
    (root / "few.yaml").write_text("settings: {max_scored_pairs: 5}")
    metrics = [*QUICK, FIDELITY, HALF_LIFE, ALIGNED, RECALL, FOLLOWING]
    with no_workers():
        wa.score(results, out=root / "out", manifest=root / "manifest.json", config=root / "few.yaml", metrics=metrics)
        (results / SHARP_NAME / f"{IDS[0]}.mp4").unlink()
        return wa.report(root / "out").index.parent


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH; on Debian, apt-get install chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(offline=True), []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: trouble.append(message.text))
    for event in ("pageerror", "dialog"):
        page.on(event, trouble.append)
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url))
    yield page
    page.close()
    assert trouble == []


def visit(page, site, model=None, sample=None):
    page.goto(
        (
            site
            / (f"models/{slug(model)}" if model else "")
            / f"{slug(IDS[sample]) if sample is not None else 'index'}.html"
        ).as_uri()
    )
    return page.locator("main").inner_text()


def names(page, table):
    return page.locator(f"#{table} tbody tr:visible th a").all_inner_texts()


def test_the_leaderboard_says_whether_a_lead_is_real(page, out):
    noise = np.random.default_rng(0).normal(0, 0.05, 8)
    for name, scores in (("a", 0.8 + noise), ("b", 0.6 + noise), ("c", 0.59 - noise), ("d", [0.3] * 2)):
        plant_scores(out, name, scores)
    plant(out, "picky", [record(number, 0.9 if number < 2 else None) for number in range(8)])
    page.set_viewport_size({"width": 1280, "height": 800})
    text = visit(page, wa.report(out).index.parent)
    assert "a leads b by 0.20 over 8 samples, which is more than chance." in text and "which may be chance" in text
    assert "picky leads d by 0.60, but 2 samples are too few to tell; 6 are needed." in text
    assert "c ranks higher only because more of it was measured" in text and text.count("too few samples") == 2
    assert page.locator(".scroll").evaluate_all("boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)")


def test_every_kind_of_model_is_listed_and_only_real_gaps_are_explained(page, site):
    text = visit(page, site)
    assert (names(page, "leaderboard")[0], LONG_NAME in names(page, "provisional")) == ("mixed", True)
    assert all(words in text for words in ("1 collapsed", "2 disobeyed", "incomplete", "1 of the videos has moved"))
    gaps = page.locator(".reasons").inner_text()
    assert "--estimate-poses" in gaps and "no_decay" not in gaps
    defined = set(page.locator(".terms dt").all_inner_texts())
    headings = {
        heading.split("\n")[0]
        for heading in page.locator("#leaderboard thead th, #leaderboard-metrics thead th").all_inner_texts()
    }
    assert headings - defined == {"#", "Model", "Samples", "What happened"}


@pytest.mark.parametrize(("sample", "verdict"), list(enumerate(VERDICTS)))
def test_a_samples_page_opens_with_its_verdict(page, site, sample, verdict):
    text = visit(page, site, "mixed", sample)
    assert (
        page.locator("h1").inner_text().startswith(f"It {verdict}") and page.locator("q").inner_text() == SHARP_PROMPT
    )
    assert page.locator(".timeline svg").is_visible()
    if verdict == "disobeyed":
        assert "The camera" in page.locator(".notice").inner_text() and "The same place" not in text
    if sample == 1:
        assert re.search(r"forgetting sets in at 3\d s", page.locator(".timeline").text_content())
        assert "already lost" in text and "Nothing needs doing" in text and "grey: fixed to the screen" in text


def test_broken_missing_and_moved_videos_say_what_to_do(page, site):
    assert "has moved since it was scored" in visit(page, site, SHARP_NAME, 0)
    assert (
        "Mend the file" in visit(page, site, SHARP_NAME, 2) and "It was not scored" in page.locator("h1").inner_text()
    )
    assert "Generate it" in visit(page, site, SHARP_NAME, 5)


def test_clicking_the_timeline_seeks_the_film(page, site):
    visit(page, site, "mixed", 5)
    page.wait_for_function("document.querySelector('video').readyState >= 2")
    dots = page.locator(".timeline circle")
    assert page.evaluate("document.querySelector('video').duration") == pytest.approx(dots.count() / 2, abs=0.1)
    box = dots.nth(3).bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + 15)
    assert page.evaluate("document.querySelector('video').currentTime") == 1.75 and "now" in dots.nth(3).get_attribute(
        "class"
    )


def test_the_film_tints_what_was_lost_and_greys_overlays(site):
    def last_pair(model):
        frame = decode(site / "models" / slug(model) / slug(IDS[1]) / "film.mp4")[-1][24:].astype(int)
        return np.split(frame, 2, axis=1)

    def redness(picture):
        return (picture[..., 0] - picture[..., 1:].mean(axis=2)).mean()

    (first, lost), (same_first, same) = last_pair("mixed"), last_pair(LONG_NAME)
    assert redness(lost) - redness(first) > 30 and abs(redness(same) - redness(same_first)) < 3
    grey = [np.mean(np.ptp(picture, axis=2) < 4) for picture in (first, same_first)]
    assert grey[0] > grey[1] + 0.02


def test_a_video_to_send_has_the_models_side_by_side(site, tmp_path):
    out = shutil.copytree(site.parent, tmp_path / "out")
    assert "Name at least one" in command("report", out, "--video").stderr
    widths = []
    for more in ((), ("--model", "mixed")):
        path = re.search(r"Wrote (.*\.mp4)", command("report", out, "--sample", IDS[1], "--video", *more).stdout)[1]
        with av.open(path) as container:
            widths.append(container.streams.video[0].codec_context.width)
            assert container.streams.video[0].codec_context.name == "h264" and container.duration >= 3e6
    assert widths[0] == 3 * widths[1]


def test_sorts_and_filters_survive_going_back(page, site):
    visit(page, site, "mixed")
    page.locator("#samples").get_by_role("button", name="Recall").click()
    order = names(page, "samples")
    assert order[0] == IDS[0]
    page.get_by_role("link", name=IDS[5]).click()
    page.go_back()
    assert names(page, "samples") == order
    for name, value, count in (("gate", "failed", 2), ("verdict", "disobeyed", 2), ("verdict", "forgot", 0)):
        page.select_option(f"[name={name}]", value)
        assert len(names(page, "samples")) == count
    assert page.get_by_text("No sample matches").is_visible() and not page.locator("#samples").is_visible()
    page.get_by_role("button", name="Show all").click()
    assert names(page, "samples") == order
    assert re.search(r"Half-life\s+-?[\d.]*\s+[01] of 6", page.locator("#means").inner_text())


def test_every_dot_opens_its_pair_and_the_wipe_is_drawn_where_it_is_set(page, site):
    visit(page, site, "mixed", 5)
    assert "fidelity 0." in page.locator(".chips button").first.inner_text()
    dots = page.locator("figure.single circle")
    assert dots.count() == 5
    for number in range(5):
        dots.nth(number).click()
        assert page.locator(".wipe img").first.get_attribute("src").endswith(f"/{number}-revisit.jpg")
    page.locator(".wipe input").fill("91")
    page.get_by_role("link", name="Audit").click()
    page.go_back()
    page.wait_for_function("document.querySelector('.wipe').style.getPropertyValue('--at') === '91%'")
    assert page.locator(".wipe input").input_value() == "91"


def test_an_audit_picture_opens_the_same_pair(page, site):
    page.goto((site / "audit.html").as_uri())
    links = page.locator("a.frames").evaluate_all("links => links.map(link => [link.href, link.firstChild.src])")
    assert len(links) > 4
    for link, picture in dict(links).items():
        page.goto(link)
        assert page.locator(".viewer img").first.evaluate("image => image.src") == picture


def test_on_a_phone_nothing_is_too_wide_and_names_stay_in_view(page, site):
    page.set_viewport_size({"width": 390, "height": 700})
    for path in site.rglob("*.html"):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
    visit(page, site)
    page.locator(".scroll").evaluate_all("boxes => boxes.forEach(box => box.scrollLeft = 9999)")
    for name in page.locator("#leaderboard tbody th, #provisional tbody th").all():
        box = name.bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] < 200
