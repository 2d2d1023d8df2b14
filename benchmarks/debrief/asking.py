"""A debrief as the service works it out, from records that are already loaded."""

from collections.abc import Sequence

from assessment.debrief.answers import Against, Debrief
from assessment.debrief.debrief import debrief
from assessment.debrief.review import Review
from assessment.reference import Others, Trials, select_trials
from sports.layout import Layout
from sports.spec import DomainSpec


def ask(
    spec: DomainSpec,
    layout: Layout,
    history: Trials,
    cohort: Sequence[Trials] = (),
    against: Against | None = None,
) -> Debrief:
    others = Others(dict(enumerate(cohort, 1)))
    now = Review(spec, layout, select_trials(spec, history, others, against))
    earlier = history[: len(history) - len(now.selection.outing)]
    before = Review(spec, layout, select_trials(spec, earlier, others, against)) if earlier else None
    return debrief(history, now, before)
