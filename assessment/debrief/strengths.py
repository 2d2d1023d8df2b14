"""What the person does well."""

from collections.abc import Iterator

import numpy as np

from assessment.debrief.advice import carried_into
from assessment.debrief.answers import Strength
from assessment.debrief.review import Review
from assessment.debrief.words import amount, sentence
from assessment.statistics import Sample, robust_sd
from sports.signals import Mask

MOST_STRENGTHS, MOST_GAINS, FEWEST_TRIALS = 3, 2, 4

Found = Iterator[tuple[int, str]]


def strengths(review: Review) -> list[Strength]:
    compared = review.selection.against != "best"
    if review.losses.costs.timed:
        blamed = {each for fault in review.focus for each in (fault.segment, carried_into(review, fault))}
        fair = np.array([index not in blamed for index in range(len(review.names))])
        found = [*(_quick(review, fair) if compared else ()), *_repeated(review, fair)]
    else:
        found = list(_better_facts(review)) if compared else []
    first: dict[int, str] = {}
    for segment, text in found:
        first.setdefault(segment, sentence(text))
    return [Strength(segment=review.names[i], text=text) for i, text in first.items()][:MOST_STRENGTHS]


def _quick(review: Review, fair: Mask) -> Found:
    shown, excess = review.losses.shown, review.losses.excess
    gained = [
        i for i in np.argsort(shown.value).tolist() if fair[i] and shown.clear[i] and shown.value[i] < 0
    ]
    for index in gained[:MOST_GAINS]:
        gain = amount(review.spec, shown.value[index])
        yield index, f"you gain {gain} on {review.reference} in {review.spoken[index]}"
    main = np.where(fair & _main(review), excess, np.nan)
    if not gained and (main < -robust_sd(excess)).any():
        index = int(np.nanargmin(main))
        yield index, f"you take {review.spoken[index]} better than your pace elsewhere would suggest"


def _repeated(review: Review, fair: Mask) -> Found:
    costs = review.losses.costs
    sample = Sample.of(costs.shown[review.losses.used])
    varying = np.where(
        fair & _main(review) & (sample.count >= FEWEST_TRIALS), np.sqrt(sample.variance), np.nan
    )
    if np.isfinite(varying).any():
        index = int(np.nanargmin(varying / costs.sensitivity))
        within = amount(review.spec, max(varying[index], 0.01))
        yield index, f"you are most consistent in {review.spoken[index]}, mostly to within {within}"


def _better_facts(review: Review) -> Found:
    leads = sorted((review.improvement(s, q), s, q) for s, q in np.argwhere(review.losses.differs).tolist())
    shown_in = np.isfinite(review.losses.own).sum(0)
    praised = set()
    for lead, segment, index in leads:
        if lead <= -1 and index not in praised:
            praised.add(index)
            done = review.quantities[index].order(review.spec, -review.change(segment, index))
            where = f" in {review.spoken[segment]}" if shown_in[index] > 1 else ""
            yield segment, f"you {done} than {review.reference}{where}"


def _main(review: Review) -> Mask:
    """The segments in which there is much to lose. Praise for a flat-out kink would be empty."""
    sensitivity = review.losses.costs.sensitivity
    return np.asarray(sensitivity >= np.median(sensitivity))
