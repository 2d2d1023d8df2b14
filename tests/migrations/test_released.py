"""What each release wrote opens in this one, on both databases, and gives the answers that it gave then."""

import json
import lzma

import pytest

from app.storage.maintenance import restore
from sports.catalogue import PRESETS
from tests.harness import rowing
from tests.harness.answers import answers
from tests.harness.cohorts import HOME, day, lap, ok
from tests.harness.in_process import in_process
from tests.migrations.keep_release import RELEASED

PROSE = ("notes", "needs", "differences")
REMEASURED = {"facts", "phrases"}
"""Read from the traces in each request, by the present definitions. The traces are compared."""
FROM_THE_PRESET = {"minimum", "maximum", "drills"}
"""A domain of a built-in sport takes these from today's preset, which has gained some."""
REGAINED = 0.03
"""The share by which a gain may differ. It was read from the drawn trial, and is now the model's own."""
REDRAWN = ("counterfactual", "segments")
"""Of a what-if, whose channels are now kept in step. Its gain, scores and current trial are as they were."""


def _changed_since_the_first(where, name, now):
    if where.endswith("/counterfactuals.metrics"):
        return name not in now  # nobody measured it for this person
    if name in REDRAWN and ("/counterfactuals" in where or "/recommendations" in where):
        return isinstance(now[name], dict | list)
    return name.endswith("against=expert")  # the expert was a plain mean, slow laps and all


def check_same(now, then, where, slack, first):
    """Fields may be added and prose reworded. Another processor may round the last digit otherwise."""
    if isinstance(then, dict):
        is_in_spec = where.split(".")[-2:-1] in (["metrics"], ["subskills"]) and where.count("/") == 3
        if isinstance(then.get("gain"), dict):
            slack += REGAINED * abs(then["gain"]["value"])
        if "step" in then and now["step"]["counterfactual"] < then["step"]["counterfactual"] - slack:
            # A recommended step now stops at the expert's level, and gains less.
            assert now["step"]["counterfactual"] == pytest.approx(
                max(now["expert_score"], now["step"]["current"]), abs=0.011
            )
            then = {"subskill": then["subskill"], "evidence": then["evidence"]}
        for name in then.keys() - PROSE - REMEASURED - (FROM_THE_PRESET if is_in_spec else set()):
            if not (first and _changed_since_the_first(where, name, now)):
                check_same(now[name], then[name], f"{where}.{name}", slack, first)
    elif isinstance(then, list):
        assert len(now) == len(then), where
        if "/recommendations" in where and where.endswith(".items"):  # they are now ranked by potential
            now, then = (sorted(items, key=lambda item: item["subskill"]) for items in (now, then))
        for index, pair in enumerate(zip(now, then, strict=True)):
            check_same(*pair, f"{where}[{index}]", slack, first)
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-4, abs=slack), where
    else:
        assert now == then, where


@pytest.mark.parametrize("release", sorted(RELEASED.iterdir()), ids=lambda folder: folder.name)
def test_a_release_s_data_gives_the_same_answers_and_takes_more(release, empty_database):
    file = empty_database.data_dir / "subskill.db"  # where embedded mode finds it, and migrates it in place
    file.write_bytes(lzma.decompress((release / "simulated.db.xz").read_bytes()))
    if empty_database.database_url:
        restore(file, empty_database.database, PRESETS)  # in that release's schema, and then migrated
    drivers, *crews = json.loads(lzma.decompress((release / "answers.json.xz").read_bytes()))

    with in_process(empty_database) as service:
        rowed = ((crew, rowing.piece(200), "lake") for crew in crews)
        for asked, body, context in ((drivers, lap(9, seed=0), HOME), *rowed):
            now = answers(service.http, *asked["about"])
            # 0.1.0's own fit of the paper's recipe stops where rounding lets it, which differs by processor.
            recipe = now[f"/v1/domains/{asked['about'][0]}/models"]["items"][0]["report"]["recipe"]
            first = release.name == "0.1.0"
            check_same(now, asked["answers"], "", 0.2 if first and recipe == "paper" else 0.011, first)

            domain = f"/v1/domains/{asked['about'][0]}"
            spec = ok(service.http.get(domain))
            if spec["preset"]:  # the advice's steps, cues, drills and low-grip rule are today's
                today = PRESETS[spec["preset"]].spec.model_dump(mode="json")
                assert all(
                    spec[part] == today[part] for part in ("facts", "conditions", "subskills", "metrics")
                )
            place = {"context": context, "recorded_at": day(9)}
            ok(service.http.post(f"{domain}/participants/new/trials", content=body, params=place), 201)
            assert service.finished(service.http.post(f"{domain}/models"))["result"] == {"model": 2}
            skill = ok(service.http.get(f"{domain}/participants/new"))["skill"]
            assert (skill["model"], skill["trials"], skill["stale"]) == (1, 1, False)
