"""The cohort and its trials as tables."""

import csv
import io

from tests.harness import rowing
from tests.harness.cohorts import Cohort, day, ok, refused, rowers


def sheet(response):
    assert response.headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(response.text)))


def test_the_cohort_table_has_everyone_s_skill_and_can_be_limited_to_what_changed(service):
    cohort = rowers(service)
    assert "no model" in refused(cohort.get("cohort"), 409)
    cohort.train()
    table, skill = ok(cohort.get("cohort")), cohort.skill("r3")
    assert [row["participant"] for row in table["items"]] == [f"r{i}" for i in range(8)]
    assert table["items"][3]["percentile"] == skill["percentile"]
    row, score = sheet(cohort.get("cohort", format="csv"))[3], skill["subskills"]["power"]["score"]
    assert [float(row[name]) for name in ("power", "power_low", "power_high")] == list(score.values())
    assert (float(row["position"]), row["model"]) == (skill["percentile"]["position"], "1")
    assert [row[f"percentile_on_page{end}"] for end in ("", "_low")] == [row["position"], row["position_low"]]

    assert ok(cohort.get("cohort", since=table["as_of"]))["items"] == []
    ok(cohort.upload("r5", rowing.piece(99), "lake", recorded_at=day(2)), 201)
    later = ok(cohort.get("cohort", since=table["as_of"]))
    assert [(row["participant"], row["trials"]) for row in later["items"]] == [("r5", 3)]
    ok(cohort.put("models/current", {"model": cohort.train()}))
    assert len(ok(cohort.get("cohort", since=later["as_of"]))["items"]) == 8


def test_the_trial_table_has_metrics_and_conditions_and_names_stay_text(service):
    conditions = {"wind": {"unit": "m/s"}, "context": {"values": ["race", "practice"]}}
    cohort = Cohort(service, rowing.SPEC | {"conditions": conditions})
    ok(cohort.upload("=1+1", rowing.piece(0), "lake", condition=["wind=3", "context=race"]), 201)
    (trial,) = ok(cohort.upload("r1", rowing.piece(1), "lake"), 201)["trials"]
    response = cohort.get("trials", format="csv")
    first, second = sheet(response)
    assert (first["participant"], first["context"]) == ("'=1+1", "lake")
    assert (first["wind"], first["conditions.context"], second["wind"]) == ("3.0", "race", "")
    assert float(second["erg_watts"]) == trial["metrics"]["erg_watts"]

    page = ok(cohort.get("trials", limit=1))
    assert [row["id"] for row in ok(cohort.get("trials", cursor=page["next"]))["items"]] == [trial["id"]]
    ok(cohort.patch(f"participants/r1/trials/{trial['id']}", {"conditions": {"wind": 5}}))
    changed = ok(cohort.get("trials", since=response.headers["x-as-of"]))["items"]
    assert [(row["id"], row["conditions"]) for row in changed] == [(trial["id"], {"wind": 5})]
