"""`rank`."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastmeda import metrics
from fastmeda._core.parallel import thread_count
from fastmeda._core.progress import log, with_progress
from fastmeda._core.types import Array
from fastmeda.cli.inputs import Reader, load_model
from fastmeda.cli.output import csv_output
from fastmeda.cli.predict import scored_files
from fastmeda.io.folders import INPUT_SUFFIXES, suffix
from fastmeda.io.images import UnreadableFileError
from fastmeda.io.tables import as_text_cell
from fastmeda.io.trec import trec_names, trec_topics
from fastmeda.io.video import VIDEO_SUFFIXES, Span, read_boundaries, read_shots
from fastmeda.models.model import Model


class Document(NamedTuple):
    path: str
    shot: int | str = ""
    start: str = ""
    end: str = ""

    @property
    def name(self) -> str:
        return f"{self.path}#{self.shot}" if self.shot else self.path


def _spans(shots: str | None, videos: list[str]) -> list[list[Span] | None]:
    if shots is None:
        return [None] * len(videos)
    names = [os.path.basename(video) for video in videos]
    listed, spans = read_boundaries(shots, names), list[list[Span] | None]()
    if len(set(names)) < len(names):
        raise ValueError("two videos have the same file name, which a boundary list cannot tell apart")
    for name in names:
        keys = [name, os.path.splitext(name)[0], *([""] if len(videos) == 1 else [])]
        spans.append(next((listed[key] for key in keys if key in listed), None))
        if spans[-1] is None:
            raise ValueError(f"{shots} lists no shots of {name}; with several videos, start each line with the name")
    return spans


def _scored_shots(
    model: Model, video: str, spans: list[Span] | None, interval: float
) -> Iterator[tuple[list[Document], Array]]:
    shots = read_shots(video, spans, interval=interval)
    batches = iter(lambda: list(itertools.islice(shots, 8 * thread_count())), [])
    for batch in with_progress(batches, None, os.path.basename(video), "shot"):
        scores = np.concatenate(list(model.score_batches([shot.keyframe for shot in batch])))
        documents = [Document(video, shot.number, f"{shot.start:.3f}", f"{shot.end:.3f}") for shot in batch]
        yield documents, model.class_scores(scores)


def rank(
    model: str,
    inputs: Sequence[str],
    chosen: Sequence[str],
    top: int | None,
    interval: float,
    shots: str | None,
    layout: str,
    settings: dict[str, object],
    reader: Reader,
) -> None:
    loaded = load_model(model, settings)
    concepts = loaded.task.names
    if unknown := set(chosen) - set(concepts):
        raise ValueError(f"the model has no concept {min(unknown)!r}; it has {', '.join(concepts)}")
    paths, stores = reader.inputs(inputs, INPUT_SUFFIXES | VIDEO_SUFFIXES)
    videos = [path for path in dict.fromkeys(paths) if suffix(path) in VIDEO_SUFFIXES]
    spans, files = _spans(shots, videos), [path for path in dict.fromkeys(paths) if suffix(path) not in VIDEO_SUFFIXES]
    found = [(list(map(Document, names)), scores) for names, scores in scored_files(loaded, files, stores, reader)]
    for video, own_spans in zip(videos, spans, strict=True):
        try:
            found += _scored_shots(loaded, video, own_spans, interval)
        except UnreadableFileError as error:
            if not reader.skip_bad:
                raise
            log.warning("Skipped: %s", error)
    if not found:
        raise ValueError("no file is readable")
    documents, scores = [each for batch, _ in found for each in batch], np.concatenate([each for _, each in found])
    columns = {name: scores[:, concepts.index(name)] for name in chosen or concepts}
    _print_rankings(documents, columns, trec_topics(concepts), top, layout)


def _print_rankings(
    documents: list[Document], scores: dict[str, Array], topics: dict[str, str], top: int | None, layout: str
) -> None:
    fields = trec_names(document.name for document in documents)
    row_of = {fields[document.name]: row for row, document in enumerate(documents)}
    if len(row_of) < len(documents):
        twice = next(each for row, each in enumerate(documents) if row_of[fields[each.name]] != row)
        raise ValueError(f"two inputs share the name {twice.name}")
    write_row = csv_output()
    if layout == "csv":
        write_row(["concept", "rank", "path", "shot", "start", "end", "score"])
    for concept, column in scores.items():
        for place, name in enumerate(metrics.ranking(dict(zip(row_of, column, strict=True)))[:top], 1):
            (path, *timing), value = documents[row_of[name]], str(np.float32(column[row_of[name]]))
            if layout == "csv":
                write_row([as_text_cell(concept), place, as_text_cell(path), *timing, value])
            else:
                print(topics[concept], "Q0", name, place, value, "fastmeda")
