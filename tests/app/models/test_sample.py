from tests.harness.cohorts import ok, rowers
from tests.harness.in_process import in_process


def test_a_large_domain_trains_on_a_sample_that_holds_the_references(empty_database, monkeypatch):
    monkeypatch.setattr("worker.jobs.train.MAX_TRIALS", 9 * 8)
    with in_process(empty_database) as service:
        cohort = rowers(service, people=12, pieces=1)
        cohort.train(experts=["r11", "r10"], novices=["r0", "r1"])
        model = ok(cohort.get("models/1"))
        assert (model["report"]["participants"], sorted(model["references"]["novices"])) == (9, ["r0", "r1"])
        assert "sample of 9 of the 12" in model["report"]["notes"][-1]
        assert all(cohort.skill(f"r{person}", wait=0)["trials"] == 1 for person in range(12))
