from datetime import UTC, datetime

import numpy as np
import pytest

from assessment.records import Person, TrialRecord
from assessment.scales import choose


def cohort(levels):
    """One period of one trial for each (name, level), whose id is its position."""
    moment = datetime(2026, 1, 1, tzinfo=UTC)
    periods = [Person(name, [TrialRecord(i, 0, moment, {}, {})]) for i, (name, _) in enumerate(levels)]
    return periods, [[level] for _, level in levels]


def people(prefix, low, high, count):
    return [(f"{prefix}{i}", level) for i, level in enumerate(np.linspace(low, high, count))]


STRONG = people("strong", 1, 2, 8)
KEPT = choose(*cohort(STRONG), (), (), None)


def test_references_widen_at_the_end_that_newcomers_have_outgrown_and_say_so():
    chosen = choose(*cohort(STRONG + people("other", -2, 1.5, 40)), (), (), KEPT)
    assert (chosen.experts, chosen.novices) == (KEPT.experts, set(range(8, 15)))
    assert chosen.cohort == set(range(48))
    assert ["novice references were chosen anew" in note for note in chosen.notes] == [True]


@pytest.mark.parametrize(
    "later",
    [people("strong", 3, 4, 8), people("like", 1, 2, 20), people("weak", -2, -2, 1)],
    ids=["the class improves", "their like join", "one weak person joins"],
)
def test_references_that_span_the_cohort_are_kept(later):
    assert choose(*cohort(STRONG + later), (), (), KEPT) == KEPT


@pytest.mark.parametrize(("stragglers", "novices"), [(1, {0, 1}), (2, {12, 13})])
def test_one_straggler_does_not_set_the_novice_end_but_a_group_of_them_does(stragglers, novices):
    levels = people("rival", 1, 2, 12) + people("slow", -9, -8, stragglers)
    assert choose(*cohort(levels), (), (), None).novices == novices
