from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from app.storage.columns import now
from app.storage.tables.cohort import uploads
from tests.harness import rowing
from tests.harness.cohorts import day, ok, rowers
from tests.harness.deployment import eventually
from tests.harness.in_process import in_process
from worker.runner import Runner


def test_bases_wait_for_an_import_to_pause_unless_a_context_has_none(empty_database, monkeypatch):
    monkeypatch.setattr("worker.pause._PAUSE_A_TRIAL", 100)
    monkeypatch.setattr("worker.pause._LONGEST_PAUSE", 100)
    with in_process(empty_database) as service, ThreadPoolExecutor(1) as pool:
        cohort = rowers(service)
        cohort.train()
        fits, upkeep = (Runner(service.settings, service.database, queue) for queue in ("fit", "train"))

        def upload(number):
            ok(cohort.upload("r0", rowing.piece(100 + number), "lake", recorded_at=day(5 + number)), 201)
            fits.drain()

        upload(0)
        working = pool.submit(upkeep.drain)
        eventually(lambda: cohort.jobs(state="running"))
        for number in range(1, 6):
            upload(number)
        assert {job["state"] for job in cohort.jobs(kind="bases")} - {"running"} == {"queued"}

        ok(cohort.upload("r1", rowing.piece(200, length=1000), "river"), 201)
        assert cohort.skill("r1", context="river", wait=20)["trials"] == 1
        with service.database.writing() as connection:
            connection.execute(uploads.update().values(created_at=now() - timedelta(seconds=200)))
        working.result()
        assert {job["state"] for job in cohort.jobs(kind="bases")} == {"succeeded"}
