"""An upload that has been cut and not yet stored: its checks, its date and its answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from app.errors import ConflictError, ProblemError
from app.http.caller import Caller
from app.http.fields import FIRST_YEAR
from app.intake.schemas import Created, UploadAnswer, UploadQuery
from app.storage.columns import now
from app.trials.attached import Attached, overlaid
from app.trials.dates import is_past
from app.trials.schemas import Trial
from app.uploads.cutting import Cut
from app.uploads.placing import Placement
from sports.equipment import mismatch
from sports.trial import ReadOptions


@dataclass(frozen=True)
class Arrival:
    caller: Caller
    participant: str
    query: UploadQuery
    options: ReadOptions
    attached: Attached
    size: int
    placement: Placement

    @property
    def cut(self) -> Cut:
        return self.placement.cut

    @property
    def names_equipment(self) -> bool:
        """For a context that has none yet. A person's key decides that only for a context that it makes."""
        setup = self.placement.setup
        may = not self.query.any_vehicle and not (self.caller.personal and setup.id)
        return bool(may and self.cut.equipment and not setup.equipment)

    def check_equipment(self, expected: str | None) -> None:
        if not self.query.any_vehicle and (why := mismatch(self.cut.equipment, expected, self.query.context)):
            raise ConflictError(why)

    def check_trials(self) -> None:
        usable = [trial for trial in self.cut.trials if trial.skipped is None]
        if not usable:
            raise ProblemError(
                f"The file holds no trial that can be used. {self.cut.verdict or 'Send a whole trial.'}"
            )
        if "metrics" in self.attached and len(usable) > 1:
            raise ProblemError(
                f"The file holds {len(usable)} trials, and a rating is for one: rate each of them afterwards."
            )
        for trial in usable:
            stated = {name: trial.metrics[name] for name in self.cut.stated_metrics if name in trial.metrics}
            self.placement.setup.spec.check_metrics(stated)

    @property
    def stated_start(self) -> datetime | None:
        """The caller's date, or the file's own unless its logger's clock was wrong."""
        dated = self.cut.recorded_at
        return self.query.recorded_at or (
            dated if dated and dated.year >= FIRST_YEAR and is_past(dated) else None
        )

    def start_if_undated(self) -> datetime:
        """So that it ends now."""
        if not self.cut.trials:
            return now()
        last = self.cut.trials[-1]
        return now() - timedelta(seconds=last.start + last.duration)

    def answer(
        self, found: Sequence[Trial], upload_id: int | None, added: int, created: Created, notes: list[str]
    ) -> UploadAnswer:
        dated = self.cut.recorded_at
        if dated and not self.stated_start:
            notes = [f"The file's date, {dated:%Y-%m-%d %H:%M}, cannot be right, so it was not used.", *notes]
        return UploadAnswer(
            upload_id=upload_id,
            trials=[trial for trial in found if trial.counts],
            added=added,
            skipped=[trial for trial in found if not trial.counts],
            created=created,
            format=self.cut.format,
            vehicle=self.cut.equipment,
            columns=self.cut.columns,
            ignored=self.cut.ignored,
            notes=[*self.cut.notes, *self.placement.notes, *notes],
        )

    def preview(self) -> UploadAnswer:
        self.check_equipment(self.placement.setup.equipment)
        start = self.stated_start or self.start_if_undated()
        place = {
            "id": None,
            "upload_id": None,
            "participant": self.participant,
            "context": self.query.context,
        }
        found = [
            Trial(
                recorded_at=start + timedelta(seconds=trial.start),
                counts=trial.skipped is None,
                reason=trial.skipped,
                **place | vars(trial) | overlaid(trial, self.attached),
            )
            for trial in self.cut.trials
        ]
        return self.answer(found, None, 0, Created(), ["This was a dry run: nothing was stored."])
