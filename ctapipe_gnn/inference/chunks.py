"""Scoring the chunks of a file, several at a time while more are read."""

from collections.abc import Generator, Iterable
from contextlib import closing

import torch
from tqdm.auto import tqdm

from ..core.hardware import torch_threads
from ..core.parallel import map_ahead
from ..io.reader import Chunk, Reader, no_events
from ..scorer import Scorer, Scores


def score_chunks(
    scorer: Scorer, reader: Reader, chunks: Iterable[Chunk], n_threads: int
) -> Generator[Scores, None, None]:
    """The scores of no events, which give the columns, and then of each of the reader's chunks."""
    scorer.monitor.check_calibration(reader.processing)
    yield scorer(*no_events(scorer.layout, reader.subarray))
    ahead = map_ahead(
        lambda chunk: scorer.predict(*chunk),
        chunks,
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
