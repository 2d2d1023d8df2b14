from sports.spec import DomainSpec
from tests.app.modes import embedded_only
from tests.harness import rowing
from tests.harness.cohorts import Cohort, ok, refused, rowers


def test_the_built_in_domains_exist_and_say_what_training_needs(service):
    for name in ("racing", "baseball"):
        assert ok(service.http.get(f"/v1/domains/{name}"))["preset"] == name
    assert "8 participants" in ok(Cohort(service).get())["needs"][0]
    refused(service.http.delete("/v1/domains/racing"), 409)


@embedded_only
def test_a_preset_takes_more_metrics_without_losing_its_own(service):
    before = ok(service.http.get("/v1/domains/racing"))["subskills"]
    added = {
        "preset": "racing",
        "window": 5,
        "channels": {"heart_rate": {"unit": "bpm"}},
        "metrics": {"quiz": {"better": "higher"}},
        "subskills": {"know_how": {"metrics": ["quiz"]}},
    }
    domain = ok(Cohort(service, added).get())
    assert list(domain["subskills"]) == list(before)
    assert domain["subskills"]["know_how"]["metrics"] == [*before["know_how"]["metrics"], "quiz"]
    assert (domain["window"], domain["channels"]["heart_rate"]["unit"]) == (5, "bpm")


def test_the_spec_that_is_shown_can_be_put_back(cohort):
    cohort.add_laps("p0", 0)
    shown = ok(cohort.get())
    assert ok(cohort.put("", {name: shown[name] for name in DomainSpec.model_fields})) == shown


@embedded_only
def test_a_chosen_performance_metric_keeps_its_direction(service):
    cohort = Cohort(service, {"preset": "baseball", "performance": {"metric": "bat_speed"}})
    assert ok(cohort.get())["performance"] == {"metric": "bat_speed", "better": "higher"}


@embedded_only
def test_an_unsound_spec_names_its_fault(cohort):
    assert "racing or baseball" in refused(cohort.put("", {"preset": "golf"}), 422)
    assert "speed" in refused(
        cohort.put("", {"preset": "racing", "channels": {"speed": {"unit": "mph"}}}), 422
    )
    assert "declare it" in refused(cohort.put("", rowing.SPEC | {"metrics": {}}), 422)
    assert "axis" in refused(cohort.put("", {}), 422)


def test_a_change_to_the_meaning_of_stored_trials_is_refused(service):
    cohort, spec = Cohort(service), rowing.SPEC
    ok(cohort.put("", spec))  # anything goes while it is empty
    ok(cohort.upload("r", rowing.piece(), "lake"), 201)
    changes = {
        "axis": {"axis": "time"},
        "speed": {"channels": spec["channels"] | {"speed": {"unit": "km/h"}}},
        "blade_angle": {"channels": {"speed": {"unit": "m/s"}}},
        "catch_slip": {"metrics": spec["metrics"] | {"catch_slip": {"better": "higher"}}},
        "phases": {"phases": {"start": 0, "finish": 0.5}},
    }
    for cause, change in changes.items():
        assert cause in refused(cohort.put("", spec | change), 409)
    refused(cohort.put("", {"preset": "racing"}), 409)
    ok(cohort.put("", spec | {"channels": spec["channels"] | {"rate": {"unit": "Hz"}}, "window": 3}))


def test_a_declared_sport_runs_the_main_job_and_a_new_window_refits(service):
    cohort = rowers(service, pieces=3)
    cohort.train()
    weak, strong = cohort.skill("r0"), cohort.skill("r7")
    assert weak["subskills"]["power"]["score"]["value"] < strong["subskills"]["power"]["score"]["value"]
    body = {"context": "lake", "changes": {"power": {"by": 30}}}
    assert ok(cohort.post("participants/r0/counterfactuals", body))["gain"]["value"] > 0
    ok(cohort.put("", rowing.SPEC | {"window": 2}))
    assert (weak["trials"], cohort.skill("r0")["trials"]) == (3, 2)
    assert "models" in refused(cohort.put("", rowing.SPEC | {"performance": {"metric": "erg_watts"}}), 409)
    ok(cohort.delete(), 204)
    refused(cohort.get(), 404)
    assert cohort.jobs() == []
