from sports.baseball.spec import BASEBALL
from subskill import output


def test_a_wide_table_goes_on_below_with_every_figure_whole_and_beside_its_row(capsys):
    heads = ["Method", *(f"measure_{number}" for number in range(20))]
    output.figures(heads, [["ours", *(f"0.{number:03} (0.011)" for number in range(20))]])
    rows = [line for line in capsys.readouterr().out.splitlines() if "0." in line]
    assert len(rows) > 1
    assert all(row.split()[0] == "ours" for row in rows)
    assert all(f"0.{number:03} (0.011)" in "".join(rows) for number in range(20))


def test_the_cohort_marks_a_score_that_was_only_inferred(capsys):
    subskills = {
        "power": {"evidence": "observed", "score": {"value": 61}},
        "catch": {"evidence": "inferred", "score": {"value": 50}},
    }
    skill = {"percentile": None, "group": "lake", "stale": False, "subskills": subskills}
    person = {"id": "r1", "trials": 2, "skill": skill}
    output.print_cohort({"id": "club", "subskills": subskills, "current_model": 1}, [person])
    printed = capsys.readouterr().out
    assert ["r1", "2", "-", "61", "50*"] in [line.split() for line in printed.splitlines()]
    assert "* Inferred" in printed


def test_the_cohort_keeps_groups_apart_and_shows_how_far_past_a_reference_someone_is(capsys):
    def person(name, group, position):
        percentile = {"position": position, "position_low": position - 20, "position_high": position + 20}
        skill = {"percentile": percentile, "group": group, "stale": False, "subskills": {}}
        return {"id": name, "trials": 2, "skill": skill}

    people = [person("r1", "lake", -45), person("r2", "river", 50), person("r3", "lake", 130)]
    output.print_cohort({"id": "club", "subskills": {}, "current_model": 1}, people)
    lake, river = capsys.readouterr().out.split("The group river")
    assert "-45 (-65 to -25), below the novice" in lake
    assert "130 (110 to 150), beyond the expert" in lake
    assert "r2" in river


def test_a_gain_is_in_the_unit_that_the_sport_shows(capsys):
    spec = {"id": "hitters"} | BASEBALL.model_dump()
    segment = {"name": "stride", "gain": 0.44704, "differences": []}
    gain = {"value": 0.44704, "low": 0, "high": 0.89408}
    about = {"participant": "h1", "context": "tee", "model": 1, "scores": {}, "notes": []}
    output.print_what_if(spec, about | {"gain": gain, "clear": False, "stale": False, "segments": [segment]})
    printed = capsys.readouterr().out
    assert ("1.00 mph (0.00 to 2.00)" in printed, "m/s" in printed) == (True, False)
