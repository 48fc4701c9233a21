"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from worldatlas_eval.core.logs import log_to_stderr

INPUT, WORK, NETWORKS = "Input", "Where and how the work runs", "Networks"

Results = Annotated[
    list[Path] | None,
    Argument(help="One model's videos, or a subfolder of videos for each model.", show_default="the current folder"),
]
Out = Annotated[Path, Argument(help="The folder that `score` wrote.")]
Suite = Annotated[str, Option(help="memory_loop, or reference to compare with ground truth.", rich_help_panel=INPUT)]
Manifest = Annotated[
    str | None,
    Option(metavar="FILE|NAME", help="The samples to expect, as JSON or JSON Lines.", rich_help_panel=INPUT),
]
Config = Annotated[str, Option(metavar="NAME|FILE", help="default, worldatlas, or a YAML file.")]
Metrics = Annotated[str | None, Option(metavar="A,B", help="Only these metrics.", show_default="all")]
Model = Annotated[
    str | None, Option(metavar="NAME", help="The model's name.", show_default="its folder's", rich_help_panel=INPUT)
]
Pattern = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="Where videos lie in RESULTS, with {sample}, {model}, {seed} and {step}.",
        rich_help_panel=INPUT,
    ),
]
Loop = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The command of videos that name none: out_and_back, or one of the six loops.",
        rich_help_panel=INPUT,
    ),
]
Dialect = Annotated[
    str | None,
    Option(
        metavar="TOOL",
        help="Whose action labels these are: worldatlas, hy-worldplay, wbench, worldmark, mind or realestate10k.",
        rich_help_panel=INPUT,
    ),
]
Laps = Annotated[int | None, Option(metavar="N", help="How often each sample's loop is run.", rich_help_panel=INPUT)]
CommandConvention = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Of commanded poses: c2w, w2c, c2w_opengl or w2c_opengl.",
        show_default="c2w",
        rich_help_panel=INPUT,
    ),
]
Reference = Annotated[
    Path | None, Option(metavar="DIR", help="Ground-truth videos, named like the rollouts.", rich_help_panel=INPUT)
]
ContextFrames = Annotated[
    int | None,
    Option(
        metavar="N",
        help="The reference's first N frames were given to the model.",
        rich_help_panel=INPUT,
    ),
]
Fps = Annotated[
    float | None,
    Option(help="The videos' frame rate.", show_default="their own, or 16 for frames", rich_help_panel=INPUT),
]
Fov = Annotated[
    float | None,
    Option(
        metavar="DEGREES", help="The horizontal field of view, for poses without intrinsics.", rich_help_panel=INPUT
    ),
]
VipeResults = Annotated[
    Path | None, Option(metavar="DIR", help="ViPE's output, if not in vipe_results/.", rich_help_panel=INPUT)
]
EstimatePoses = Annotated[
    bool,
    Option(
        "--estimate-poses",
        help="Track the camera in videos that have no poses. Their scores are experimental.",
        rich_help_panel=INPUT,
    ),
]
Details = Annotated[bool, Option("--details", help="Also print every metric's mean.")]
Workers = Annotated[
    int | None, Option(metavar="N", help="Rollouts at a time.", show_default="one for each core", rich_help_panel=WORK)
]
Device = Annotated[
    str, Option(metavar="auto|cpu|cuda[:N]", help="auto and cuda use every GPU.", rich_help_panel=NETWORKS)
]
DinoWeights = Annotated[
    Path | None,
    Option(metavar="FILE", help="DINOv2 as a safetensors file.", show_default="download", rich_help_panel=NETWORKS),
]
TextureWeights = Annotated[
    Path | None,
    Option(metavar="FILE", help="VGG19 as a safetensors file.", show_default="download", rich_help_panel=NETWORKS),
]


def _log_if(asked: bool) -> bool:
    if asked:
        log_to_stderr()
    return asked


Verbose = Annotated[bool, Option("--verbose", "-v", help="Log each step to standard error.", callback=_log_if)]
