"""Finding a network's weights: the user's file, the hub's cache, or a download."""

import sys
from pathlib import Path

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.file_state import sha256_of
from worldatlas_eval.core.network import Network
from worldatlas_eval.core.settings import Settings


def named_file(network: Network, settings: Settings) -> str | None:
    return getattr(settings, network.weights.setting) if network.weights else None


def unavailable(network: Network, cause: str) -> NotApplicable:
    advice = ""
    if weights := network.weights:
        url = weights.url or f"https://huggingface.co/{weights.repository}/resolve/{weights.revision}/{weights.file}"
        advice = (
            f" They are downloaded if no file is named. Offline, fetch {url} and name it with "
            f"{weights.option or f'`{weights.setting}` in the config'}."
        )
    return NotApplicable("backend_unavailable", f"The {network.title} weights are not available: {cause}.{advice}")


def local_weights(network: Network, file: str | None) -> Path | None:
    """The weights, if they are on this machine already."""
    if file and not Path(file).is_file():
        raise unavailable(network, f"there is no file at {file}")
    if file or not network.weights or network.weights.url:
        return Path(file) if file else None
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(network.weights.repository, network.weights.file, revision=network.weights.revision)
    return Path(cached) if isinstance(cached, str) else None


def fetch_weights(network: Network, file: str | None) -> Path | None:
    """The user's file, or the published one, which is downloaded on first use. None if the network needs none."""
    path, weights = local_weights(network, file), network.weights
    if file or not weights or weights.url:
        return path
    import huggingface_hub

    if not path:
        if not huggingface_hub.constants.HF_HUB_OFFLINE:
            print(f"Downloading {network.title} from huggingface.co, once.", file=sys.stderr)
        try:
            path = Path(huggingface_hub.hf_hub_download(weights.repository, weights.file, revision=weights.revision))
        except Exception as error:  # the hub's client raises its HTTP library's errors, which change between releases
            raise unavailable(network, f"the download failed ({type(error).__name__})") from error
    # Cached scores are keyed by this hash, so the file must really have it.
    if weights.sha256 and sha256_of(path) != weights.sha256:
        raise unavailable(network, f"{path.resolve()} is damaged, and should be deleted")
    return path
