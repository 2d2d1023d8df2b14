from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from assessment import training
from assessment.records import Context, Person, TrialRecord
from assessment.report import folds
from assessment.training import synthetic_people
from sports.baseball.spec import BASEBALL
from sports.baseball.sport import LAYOUT, Baseball
from sports.racing.spec import RACING
from tests.sports.captures import simulated_markers, swings

TEE, MACHINE = 1, 2
CONTEXTS = [Context(TEE, "tee", LAYOUT), Context(MACHINE, "machine-pitch", LAYOUT)]
AXIS = np.array(LAYOUT.axis.values)
(SWING,) = swings(simulated_markers())


def trial(number, context, **changes):
    moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
    return TrialRecord(number, context, moment, SWING.aligned | changes, SWING.metrics | {"exit_speed": 40})


def augmented(people, count=20, seed=0):
    return synthetic_people(BASEBALL, CONTEXTS, people, count, seed)


ONE = [Person("p1", [trial(1, TEE), trial(2, TEE)])]


def test_synthetic_people_vary_about_their_source_and_are_told_from_it():
    people = augmented(ONE)
    trials = [each for person in people for each in person.trials]
    ratios = [each.metrics["hand_speed"] / SWING.metrics["hand_speed"] for each in trials]
    assert np.mean(ratios) == pytest.approx(1, abs=0.04)
    assert 0.03 < np.std(ratios) < 0.1
    assert len({person.name for person in people} - {"p1"}) == 20
    assert len({each.id for each in trials if each.id < 0}) == 40
    assert min(each.aligned["thigh_speed"].min() for each in trials) >= 0


def test_metrics_are_those_of_the_changed_motion():
    for each in augmented(ONE, 1)[0].trials:
        assert each.metrics == Baseball().measure(each.aligned | {"time": AXIS})
        assert each.metrics["pelvis_pause"] != SWING.metrics["pelvis_pause"]


def test_a_missing_context_is_filled_by_the_offset_of_those_who_have_both():
    hands = SWING.aligned["hand_speed"]
    both = Person("p1", [trial(1, TEE), trial(2, MACHINE, hand_speed=hands + 2)])
    tee_only = Person("p2", [trial(3, TEE, hand_speed=hands + 5)])
    for person in augmented([both, tee_only], 6):
        mean = {each.context: each.aligned["hand_speed"].mean() for each in person.trials}
        assert mean[MACHINE] - mean[TEE] == pytest.approx(2, abs=0.6)
    assert {each.context for each in augmented([tee_only])[0].trials} == {TEE}


def test_what_was_not_seen_is_not_invented():
    clipped = np.where(AXIS > 0.2, np.nan, SWING.aligned["hand_speed"])
    (person,) = augmented([Person("p1", [trial(1, TEE, hand_speed=clipped)])], 1)
    assert np.isnan(person.trials[0].aligned["hand_speed"][AXIS > 0.25]).all()


def test_the_seed_decides():
    first, again, other = (augmented(ONE, 1, seed)[0].trials[0].metrics for seed in (1, 1, 2))
    assert first == again != other


def test_only_swings_give_anybody():
    assert synthetic_people(RACING, CONTEXTS, ONE, 5, 0) == []


def test_synthetic_people_train_the_model_and_appear_nowhere_else(monkeypatch):
    people = [replace(person, name=f"p{n}") for n, person in enumerate(augmented(ONE, 9))]
    people = [replace(p, trials=[replace(t, id=-t.id) for t in p.trials]) for p in people]
    parents = []

    def watched(spec, contexts, cohort, *rest):
        parents.append({person.name for person in cohort})
        return synthetic_people(spec, contexts, cohort, *rest)

    monkeypatch.setattr(training, "synthetic_people", watched)
    plain = training.train(BASEBALL, CONTEXTS, people, training.TrainingSettings())
    assert not parents
    helped = training.train(BASEBALL, CONTEXTS, people, training.TrainingSettings(augment=True))
    everyone = {person.name for person in people}
    assert [everyone - names for names in parents] == [*folds(people, 0), set()]
    assert helped.model.to_bytes() != plain.model.to_bytes()
    assert (helped.references, helped.trials) == (plain.references, plain.trials)
    assert (helped.report.participants, helped.report.trials) == (9, 18)
