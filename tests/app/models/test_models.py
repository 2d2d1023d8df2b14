from tests.app.modes import distributed_only
from tests.harness import rowing
from tests.harness.cohorts import day, ok, refused, rowers
from tests.harness.deployment import eventually


@distributed_only
def test_too_few_people_and_no_model_yet_say_what_to_do(service):
    cohort = rowers(service, people=7, pieces=1)
    assert "add 1 more" in refused(cohort.post("models"), 409)
    assert "train" in refused(cohort.get("participants/r0/skill"), 409)
    ok(cohort.upload("late", rowing.piece(99), "lake", recorded_at=day(5)), 201)
    assert ok(cohort.get())["needs"] == []
    refused(cohort.post("models", {"until": day(4)}), 409)
    assert "nobody" in refused(cohort.post("models", {"experts": ["nobody"]}), 422)
    refused(cohort.post("models", {"experts": ["r0"], "novices": ["r0"]}), 422)
    assert cohort.jobs(kind="train") == []


def test_versions_count_up_keep_answering_and_are_never_reused(service):
    cohort = rowers(service)
    assert (cohort.train(), cohort.train()) == (1, 2)
    first = cohort.skill("r3")
    assert first["model"] == 1
    assert cohort.skill("r3", model=2) == first | {"model": 2}, "the same seed and data give the same model"
    assert ok(cohort.put("models/current", {"model": 2}))["current"]
    ok(cohort.upload("r3", rowing.piece(99), "lake"), 201)
    old, new = cohort.skill("r3", model=1, wait=0), cohort.skill("r3")
    assert [(answer["model"], answer["trials"], answer["stale"]) for answer in (old, new)] == [
        (1, 3, False),
        (2, 3, False),
    ]
    eventually(cohort.is_idle)
    assert {
        (row["skill"]["model"], row["skill"]["stale"]) for row in ok(cohort.get("participants"))["items"]
    } == {(2, False)}
    assert "current" in refused(cohort.delete("models/2"), 409)
    ok(cohort.delete("models/1"), 204)
    refused(cohort.get("participants/r3/skill", model=1), 404)
    ok(cohort.delete("models/2"), 204)
    assert cohort.train() == ok(cohort.get("models/current"))["model"] == 3


@distributed_only
def test_references_stay_when_the_class_improves_unless_reanchored(service):
    cohort = rowers(service)

    def references(**settings):
        return ok(cohort.get(f"models/{cohort.train(**settings)}"))["references"]

    first = references()
    assert "r7" in first["experts"]
    assert first["gap"]["lake"] > 0
    for seed in range(4):
        ok(
            cohort.upload(f"star{seed % 2}", rowing.piece(100 + seed, power=4), "lake", recorded_at=day(3)),
            201,
        )
    assert references()["experts"] == first["experts"]
    assert references(reanchor=True)["experts"] == ["star0", "star1"]
    assert references(experts=["r6"], until=day(2))["experts"] == ["r6"]
    assert references()["experts"] == first["experts"], "those of the current model, not of the newest"
    reports = [model["report"]["participants"] for model in ok(cohort.get("models"))["items"]]
    assert reports == [8, 10, 10, 8, 10]
