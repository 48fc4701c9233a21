"""The commands and their options."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from worldatlas_eval.cli import options
from worldatlas_eval.core.version import __version__

OUT, SUITE = Path("wa-eval-out"), "memory_loop"

app = typer.Typer(
    help="Measures what video world models forget. Start with `wa-eval demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"wa-eval {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", help="Print the version.", callback=_print_version)] = False,
    verbose: options.Verbose = False,
) -> None:
    pass


@app.command()
def demo(
    out: Annotated[Path, Option(help="Where the rollouts, scores and report go.")] = Path("wa-eval-demo"),
    loops: Annotated[str | None, Option(metavar="A,B", help="Any of the six loops.", show_default="two")] = None,
    behaviours: Annotated[str | None, Option(metavar="A,B", help="The imaginary models.", show_default="six")] = None,
    device: options.Device = "auto",
    dino_weights: options.DinoWeights = None,
    details: options.Details = False,
    verbose: options.Verbose = False,
) -> None:
    """Render a few small rollouts whose truth is known, score them, and show the result."""
    import worldatlas_eval as api
    from worldatlas_eval.cli import screen, views
    from worldatlas_eval.synthetic.demo import DEMO_BEHAVIOURS, DEMO_LOOPS, render_demo

    chosen_loops = (loops or "").replace(",", " ").split() or DEMO_LOOPS
    planted = (behaviours or "").replace(",", " ").replace("-", "_").split() or DEMO_BEHAVIOURS
    with screen.progress("Rendering") as progress:
        models, manifest = render_demo(out, chosen_loops, planted, progress)
    with screen.progress("Scoring") as progress:
        run = api.score(
            models, manifest=manifest, out=out / "scores", device=device, dino_weights=dino_weights, progress=progress
        )
    api.leaderboard(run.out)
    api.audit(run.out)
    with screen.progress("Drawing") as progress:
        site = api.report(run.out, progress=progress)
    views.show_demo(planted, run, site, details)
    raise typer.Exit(not run.ok)


@app.command()
def prepare(
    images: Annotated[Path | None, Argument(help="A folder of start images.", show_default=False)] = None,
    out: Annotated[Path, Option(metavar="KIT", help="Where the kit goes.")] = Path("wa-eval-kit"),
    seconds: Annotated[float | None, Option(help="The length of each video.", show_default="60")] = None,
    fps: Annotated[float, Option(help="Its frame rate.")] = 16,
    loops: Annotated[
        str | None, Option(metavar="A,B", help="Given to the images in turn.", show_default="all six")
    ] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Ask for N videos of each image.")] = None,
    manifest: Annotated[
        str | None, Option(metavar="FILE|NAME", help="Prepare these samples, such as WorldAtlas's.")
    ] = None,
    verbose: options.Verbose = False,
) -> None:
    """Write a kit for your generation script: images, prompts, camera paths, keys and file names."""
    import worldatlas_eval as api
    from worldatlas_eval.cli import views

    views.show_kit(api.prepare(images, out=out, seconds=seconds, fps=fps, loops=loops, seeds=seeds, manifest=manifest))


@app.command()
def score(
    results: options.Results = None,
    suite: options.Suite = SUITE,
    manifest: options.Manifest = None,
    config: options.Config = "default",
    metrics: options.Metrics = None,
    out: Annotated[Path, Option(help="Where scores and the cache go.")] = OUT,
    model: options.Model = None,
    limit: Annotated[int | None, Option(metavar="N", help="Only each model's first N videos.")] = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Compute everything again.")] = False,
    pattern: options.Pattern = None,
    loop: options.Loop = None,
    dialect: options.Dialect = None,
    laps: options.Laps = None,
    command_convention: options.CommandConvention = None,
    reference: options.Reference = None,
    context_frames: options.ContextFrames = None,
    fps: options.Fps = None,
    fov: options.Fov = None,
    vipe_results: options.VipeResults = None,
    estimate_poses: options.EstimatePoses = False,
    device: options.Device = "auto",
    precision: Annotated[
        str,
        Option(metavar="auto|fp32", help="auto is bfloat16 where that is native.", rich_help_panel=options.NETWORKS),
    ] = "auto",
    dino_weights: options.DinoWeights = None,
    texture_weights: options.TextureWeights = None,
    workers: options.Workers = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Do one of N shares of the work.", rich_help_panel=options.WORK)
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.", rich_help_panel=options.WORK)
    ] = None,
    stall_seconds: Annotated[
        float, Option(metavar="S", help="Give up on a rollout stuck for this long.", rich_help_panel=options.WORK)
    ] = 120,
    details: options.Details = False,
    verbose: options.Verbose = False,
) -> None:
    """Score rollouts. Run again, it does only what changed."""
    import worldatlas_eval as api
    from worldatlas_eval.cli import screen, views

    with screen.progress("Scoring") as progress:
        run = api.score(
            results or ".",
            suite=suite,
            manifest=manifest,
            config=config,
            metrics=metrics,
            out=out,
            model=model,
            limit=limit,
            device=device,
            precision=precision,
            workers=workers,
            cache=not no_cache,
            pattern=pattern,
            loop=loop,
            dialect=dialect,
            laps=laps,
            command_convention=command_convention,
            reference=reference,
            context_frames=context_frames,
            fps=fps,
            fov=fov,
            vipe_results=vipe_results,
            estimate_poses=estimate_poses,
            shard=shard,
            scheduler=scheduler,
            dino_weights=dino_weights,
            texture_weights=texture_weights,
            stall_seconds=stall_seconds,
            progress=progress,
        )
    views.show_run(run, details)
    raise typer.Exit(not run.ok)


@app.command()
def check(
    results: options.Results = None,
    suite: options.Suite = SUITE,
    manifest: options.Manifest = None,
    config: options.Config = "default",
    metrics: options.Metrics = None,
    model: options.Model = None,
    pattern: options.Pattern = None,
    loop: options.Loop = None,
    dialect: options.Dialect = None,
    laps: options.Laps = None,
    command_convention: options.CommandConvention = None,
    reference: options.Reference = None,
    context_frames: options.ContextFrames = None,
    fps: options.Fps = None,
    fov: options.Fov = None,
    vipe_results: options.VipeResults = None,
    estimate_poses: options.EstimatePoses = False,
    dino_weights: options.DinoWeights = None,
    texture_weights: options.TextureWeights = None,
    workers: options.Workers = None,
    json: Annotated[bool, Option("--json", help="Print every sample as JSON, in place of the table.")] = False,
    verbose: options.Verbose = False,
) -> None:
    """Say what is missing or broken, without loading a network."""
    import worldatlas_eval as api
    from worldatlas_eval.cli import screen, views

    with screen.progress("Checking") as progress:
        found = api.check(
            results or ".",
            suite=suite,
            manifest=manifest,
            config=config,
            metrics=metrics,
            model=model,
            workers=workers,
            pattern=pattern,
            loop=loop,
            dialect=dialect,
            laps=laps,
            command_convention=command_convention,
            reference=reference,
            context_frames=context_frames,
            fps=fps,
            fov=fov,
            vipe_results=vipe_results,
            estimate_poses=estimate_poses,
            dino_weights=dino_weights,
            texture_weights=texture_weights,
            progress=progress,
        )
    (views.print_json if json else views.show_check)(found)
    raise typer.Exit(not found.ok)


@app.command()
def leaderboard(
    out: options.Out = OUT,
    seed: Annotated[int, Option(help="Seeds the bootstrap.")] = 0,
    rank_by: Annotated[
        str | None, Option(metavar="METRIC", help="Rank by this metric.", show_default="the suite's score")
    ] = None,
    as_before: Annotated[
        bool, Option("--as-before", help="Keep the --rank-by and --seed of the leaderboard that is there.")
    ] = False,
    verbose: options.Verbose = False,
) -> None:
    """Rank the scored models, and write leaderboard.json, .csv and .md."""
    import worldatlas_eval as api
    from worldatlas_eval.cli import views

    views.show_leaderboard(api.leaderboard(out, seed=seed, rank_by=rank_by, as_before=as_before), out)


@app.command()
def compare(
    ours: Annotated[str, Argument(help="Your model's name.", show_default=False)],
    baselines: Annotated[list[str], Argument(help="The models to compare it with.", show_default=False)],
    out: Annotated[Path, Option(help="The folder that `score` wrote.")] = OUT,
    metrics: Annotated[
        str | None,
        Option(metavar="A,B", help="Only these. `score` is the suite's.", show_default="those of the ranking"),
    ] = None,
    form: Annotated[str, Option("--format", metavar="table|latex|markdown|csv|json", help="What to print.")] = "table",
    seed: Annotated[int, Option(help="Seeds the test.")] = 0,
    verbose: options.Verbose = False,
) -> None:
    """Test one model against its baselines, sample by sample."""
    import worldatlas_eval as api
    from worldatlas_eval.cli import views

    show = views.comparison_printer(form)
    show(api.compare(ours, baselines, out=out, metrics=metrics, seed=seed))


@app.command()
def export(
    out: options.Out = OUT,
    figures: Annotated[bool, Option("--figures", help="Also draw figures, as PDF and PNG.")] = False,
    verbose: options.Verbose = False,
) -> None:
    """Write samples.csv and pairs.csv, which pandas reads in one call."""
    import worldatlas_eval as api
    from worldatlas_eval.cli import views

    views.show_export(api.export(out, figures=figures))


@app.command()
def audit(
    out: options.Out = OUT,
    cases: Annotated[int, Option(metavar="N", help="Cases for each metric.")] = 6,
    verify: Annotated[
        bool, Option("--verify", help="Score the existing audit's cases again; exit 1 on drift.")
    ] = False,
    device: options.Device = "auto",
    workers: options.Workers = None,
    verbose: options.Verbose = False,
) -> None:
    """Write audit.json: for each metric, the samples on which models differ most."""
    import worldatlas_eval as api
    from worldatlas_eval.cli import screen, views

    if not verify:
        views.show_audit(api.audit(out, cases=cases), out)
        return
    with screen.progress("Verifying") as progress:
        verification = api.verify_audit(out, device=device, workers=workers, progress=progress)
    views.show_verification(verification)
    raise typer.Exit(not verification.ok)


@app.command()
def report(
    out: options.Out = OUT,
    pictures: Annotated[
        str, Option(metavar="some|all|none", help="some: the audit cases, and each model's worst and best.")
    ] = "some",
    samples: Annotated[
        list[str] | None, Option("--sample", metavar="ID", help="Make pictures for this sample too. Repeat for more.")
    ] = None,
    ply: Annotated[bool, Option("--ply", help="Export the clouds of each --sample as PLY (needs Open3D).")] = False,
    video: Annotated[
        bool, Option("--video", help="Write each --sample as an MP4, with the models side by side.")
    ] = False,
    models: Annotated[
        list[str] | None, Option("--model", metavar="NAME", help="Only this model in --video. Repeat for more.")
    ] = None,
    pictures_from: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Also draw files that links lead to under DIR. Repeat for more.")
    ] = None,
    ground_truth: Annotated[
        bool, Option("--ground-truth", help="Also show the frames of the --reference videos.")
    ] = False,
    workers: options.Workers = None,
    verbose: options.Verbose = False,
) -> None:
    """Build a static site in OUT/report that shows why each rollout got its score."""
    import worldatlas_eval as api
    from worldatlas_eval.cli import screen, views

    with screen.progress("Drawing") as progress:
        site = api.report(
            out,
            pictures=pictures,
            samples=samples or (),
            ply=ply,
            video=video,
            models=models or (),
            pictures_from=pictures_from or (),
            ground_truth=ground_truth,
            workers=workers,
            progress=progress,
        )
    views.show_report(site)


@app.command()
def metrics() -> None:
    """List the metrics."""
    from worldatlas_eval.cli.views import show_metrics

    show_metrics()
