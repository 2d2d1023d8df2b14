"""A debrief as the service works it out, from records that are already loaded."""

from collections.abc import Sequence

from assessment.advice.debrief import debrief
from assessment.advice.diagnosis import Diagnosis
from assessment.advice.schemas import Debrief
from assessment.reference import Against, Others, Trials, select_trials
from sports.layout import Layout
from sports.spec import DomainSpec


def ask(
    spec: DomainSpec,
    layout: Layout,
    history: Trials,
    cohort: Sequence[Trials] = (),
    against: Against | None = None,
) -> Debrief:
    """Return the debrief of the last outing in `history`, with no model."""
    others = Others(dict(enumerate(cohort, 1)))
    now = Diagnosis(spec, layout, select_trials(spec, history, others, against), {})
    earlier = history[: len(history) - len(now.selection.outing)]
    before = Diagnosis(spec, layout, select_trials(spec, earlier, others, against), {}) if earlier else None
    return debrief(history, now, before)
