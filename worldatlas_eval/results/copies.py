"""Videos that are one video: the same file, or the same pictures saved again."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from msgspec import Meta, Raw, Struct

from worldatlas_eval.core.likeness import originals
from worldatlas_eval.core.records import Record


class Twins(Struct, frozen=True):
    """Videos that are the same file, or have the same pictures."""

    sha256: Annotated[str, Meta(description="That of one of them.")]
    samples: Annotated[dict[str, list[str]], Meta(description="By model.")]


def contents_of(records: Iterable[Record[Raw]]) -> dict[str, str]:
    """From each video's SHA-256 to one that all its copies share."""
    contents = {}
    by_length: dict[int | None, dict[bytes, list[str]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        if digest := record.prediction_sha256:
            contents[digest] = digest
            if record.video_sketch:
                by_length[record.video_frames][record.video_sketch].append(digest)
    for by_sketch in by_length.values():
        digests = list(by_sketch.values())
        for own, original in zip(digests, originals(list(by_sketch)), strict=True):
            contents |= dict.fromkeys(own, digests[original][0])
    return contents


def twins_among(models: Mapping[str, Sequence[Record[Raw]]], contents: Mapping[str, str]) -> list[Twins]:
    owners: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, records in models.items():
        for record in records:
            if record.prediction_sha256:
                owners[contents[record.prediction_sha256]][name].append(record.sample_id)
    return [Twins(digest, dict(found)) for digest, found in owners.items() if sum(map(len, found.values())) > 1]


def copies_of_the_reference(
    models: Mapping[str, Sequence[Record[Raw]]], references: Iterable[Record[Raw]], contents: Mapping[str, str]
) -> dict[str, list[str]]:
    """By model, the samples whose video is ground truth. `references` are the reference videos' own records."""
    truths = {record.prediction_sha256 for record in references}
    truths |= {record.reference_sha256 for records in models.values() for record in records}
    known = {contents.get(digest, digest) for digest in truths if digest}
    found = {
        name: [
            one.sample_id
            for one in records
            if one.copies_reference or contents.get(one.prediction_sha256 or "") in known
        ]
        for name, records in models.items()
    }
    return {name: samples for name, samples in found.items() if samples}
