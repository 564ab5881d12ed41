"""Scoring the chunks of a file, several at a time while more are read."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing

import numpy as np
import torch
from tqdm.auto import tqdm

from ..core.hardware import torch_threads
from ..core.parallel import map_ahead
from ..data.events import Events
from ..data.layout import Layout
from ..io.reader import Chunk, Reader, no_events
from ..nights.periods import with_periods
from ..scorer import Scorer, Scores
from .treatment import Treatment


def treated(
    scorer: Scorer, chunks: Iterable[Chunk], n_threads: int = 0
) -> Iterator[tuple[Events, np.ndarray, Treatment]]:
    """What `Scorer.predict` takes, for each chunk of a file."""
    if (planner := scorer.planner).meter is None:
        yield from ((*chunk, planner.of_stream(chunk.events)) for chunk in chunks)
        return
    for chunk, *periods in with_periods(chunks, planner.meter, n_threads * (n_threads > 1)):
        yield *chunk, planner.of_file(chunk.events, *periods)  # type: ignore[arg-type]


def common_layout(scorers: Sequence[Scorer]) -> Layout:
    """The telescopes to read for all of these."""
    if len(scorers) == 1:
        return scorers[0].layout
    by_id = {tel.tel_id: tel for scorer in scorers for tel in scorer.layout.telescopes}
    return Layout(tuple(by_id[tel_id] for tel_id in sorted(by_id)))


def score_together(
    scorers: Sequence[Scorer], reader: Reader, chunks: Iterable[Chunk], n_threads: int
) -> Generator[tuple[Scores, ...]]:
    """`score_chunks` of each scorer, on chunks of the `common_layout` that are read once."""
    if len(scorers) == 1:
        streams = [chunks]
    else:
        streams = list(map(_seen_by, scorers, _shared(chunks, len(scorers))))
    with ExitStack() as stack:
        stack.enter_context(torch_threads(1))
        scored = [
            stack.enter_context(closing(score_chunks(scorer, reader, stream, n_threads)))
            for scorer, stream in zip(scorers, streams)
        ]
        yield from zip(*scored, strict=True)


def _seen_by(scorer: Scorer, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    return (Chunk(events.seen_by(scorer.layout), triggered) for events, triggered in chunks)


def _shared(chunks: Iterable[Chunk], n: int) -> list[Iterator[Chunk]]:
    """As `itertools.tee`, which would keep dozens of chunks that all have passed."""
    source, queues = iter(chunks), [deque[Chunk]() for _ in range(n)]

    def follow(own: deque[Chunk]) -> Iterator[Chunk]:
        while own or (chunk := next(source, None)) is not None:
            for queue in () if own else queues:
                queue.append(chunk)  # type: ignore[arg-type]
            yield own.popleft()

    return list(map(follow, queues))


def score_chunks(
    scorer: Scorer, reader: Reader, chunks: Iterable[Chunk], n_threads: int
) -> Generator[Scores]:
    """The scores of no events, which give the columns, and then of each of the reader's chunks."""
    scorer.monitor.check_calibration(reader.processing)
    yield scorer(*no_events(scorer.layout, reader.subarray))
    ahead = map_ahead(
        lambda job: scorer.predict(*job),
        treated(scorer, chunks, n_threads),
        n_threads if n_threads > 1 else 0,
        # Until torch has set up a new thread, MKL starts a team of its own for each product.
        initializer=torch.get_num_threads,
    )
    with (
        torch_threads(1),
        tqdm(desc=reader.path.name, total=reader.n_events, unit="ev", disable=None, delay=1) as bar,
        closing(ahead),
    ):
        for predictions in ahead:
            yield scorer.judge(predictions)
            bar.update(len(predictions.events))
    scorer.monitor.finish()
