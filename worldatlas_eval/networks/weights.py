"""Which weights each network uses, and where they come from."""

import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from worldatlas_eval.core.errors import NotApplicable

if TYPE_CHECKING:
    from worldatlas_eval.core.settings import Settings

HUB_FILE = "model.safetensors"


@dataclass(frozen=True)
class Network:
    title: str
    timm_name: str
    setting: str  # the config key that names a local file
    sha256: str | None = None  # of the published file

    @property
    def repository(self) -> str:
        return f"timm/{self.timm_name}"

    def named_file(self, settings: "Settings") -> str | None:
        file: str | None = getattr(settings, self.setting)
        return file

    def unavailable(self, cause: str) -> NotApplicable:
        return NotApplicable(
            "backend_unavailable",
            f"The {self.title} weights are not available: {cause}. They are downloaded if no file is named. Offline, "
            f"fetch https://huggingface.co/{self.repository}/resolve/main/{HUB_FILE} and name it with "
            f"--{self.setting.replace('_', '-')} FILE.",
        )


NETWORKS = {
    "dino": Network(
        "DINOv2 ViT-B/14",
        "vit_base_patch14_dinov2.lvd142m",
        "dino_weights",
        "55cbb5d887b336d430e649c277b85a1429e724871f9d02ac16203235886d8c7b",
    ),
    "vgg": Network("VGG19", "vgg19.tv_in1k", "texture_weights"),
}


def sha256_of(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def local_weights(network: Network, named_file: str | None) -> Path | None:
    """The weights, if they are on this machine already."""
    if named_file:
        if not Path(named_file).is_file():
            raise network.unavailable(f"there is no file at {named_file}")
        return Path(named_file)
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(network.repository, HUB_FILE)
    return Path(cached) if isinstance(cached, str) else None


def fetch_weights(network: Network, named_file: str | None) -> Path:
    """The user's file, or the published one, which is downloaded on first use."""
    path = local_weights(network, named_file) or _download(network)
    # Cached scores are keyed by this hash, so the file must really have it.
    if not named_file and network.sha256 and sha256_of(path) != network.sha256:
        raise network.unavailable(f"{path.resolve()} is damaged, and should be deleted")
    return path


def _download(network: Network) -> Path:
    import huggingface_hub

    if not huggingface_hub.constants.HF_HUB_OFFLINE:
        print(f"Downloading {network.title} from huggingface.co, once.", file=sys.stderr)
    try:
        return Path(huggingface_hub.hf_hub_download(network.repository, HUB_FILE))
    except Exception as error:  # the hub's client raises its HTTP library's errors, which change between releases
        raise network.unavailable(f"the download failed ({type(error).__name__})") from error
