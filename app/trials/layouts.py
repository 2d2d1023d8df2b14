"""Decides which layout a course has, and moves its stored trials to a new one.

The rule has three parts:

1. A course's layout is surveyed from its first file, and is replaced when the second or third file shows
   that it is wrong (`place_upload`).
2. The first training that includes the course surveys it afresh, from files that only their content
   selects, so that the order of uploading has no effect on the model (`survey_for_training`).
3. After that only a reset changes it (`prepare_reset`).

Everything here reads and computes outside any transaction. It returns a `Placement` or a `Relayout`, which
the caller stores under the domain's lock, and which raises OutdatedError if the course changed meanwhile.
"""

import pickle
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from sqlalchemy import Connection, exists, func, select

from app.domains.service import Domain, find_domain
from app.errors import ConflictError, OutdatedError, ProblemError
from app.http.access import Caller
from app.storage.arrays import unpack_sketch
from app.storage.database import Record
from app.storage.tables import contexts, copies, layouts, participants, trials, uploads
from app.trials.courses import (
    CONFIRMING_FILES,
    ContextSetup,
    CourseSetup,
    find_context,
    has_trials,
    is_trained_on,
    keeps_places,
    put_on_course,
    require_unchanged,
    setup_of,
    setups_on,
)
from app.trials.cutting import CutFile, KeptFile, RealignedTrials, realign_trials
from app.trials.matching import Matcher
from app.trials.readers import Cutter
from app.trials.store import UPLOADS, journalled
from assessment.records import Progress
from sports import InputError
from sports.catalogue import sport_of
from sports.layout import SURVEYED, ContextSettings, Layout
from sports.spec import DomainSpec

_SIMILAR_LENGTH = 1.1  # the ratio of two lengths within which they may be of one course
_CATCH_UP_ROUNDS = 3
_UNCHANGED = "No upload can be cut that way, so nothing was changed."
_FIRST_FILE_MAY_BE_WRONG = (
    "If instead the context's first file was the mistake, delete it, or send another file like this one."
)

_UploadVersion = tuple[int, str, str]  # an upload's id, digest and options


class Relayout:
    """Moves contexts and their stored trials to a layout. Until all is stored, answers use the old one.

    Stored trials are realigned where the new layout would not cut their file differently. Other files are
    cut again. The results wait on disk, since a course's trials need not fit in memory.
    """

    def __init__(
        self,
        setups: Sequence[ContextSetup],
        course: CourseSetup,
        *,
        without: int | None = None,
        cut_again: bool = False,
    ) -> None:
        """Set up the move. `without` is the id of an upload to leave out, because the caller is replacing it.

        With `cut_again`, every file is read and cut again instead of being realigned.
        """
        self.setups, self.course, self._without = setups, course, without
        held, sport = setups[0].layout, sport_of(setups[0].spec)
        self._may_realign = bool(
            not cut_again and held and course.layout and sport.agree(held, course.layout)
        )
        self.failures: dict[int, str] = {}  # by upload, why the layout cannot use it
        self._spool_offsets: dict[_UploadVersion, int] = {}
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - lives until the results are stored

    def __del__(self) -> None:
        self._spool.close()

    @property
    def uploads(self) -> int:
        return len(self._spool_offsets)

    def prepare(self, cutter: Cutter, progress: Progress = lambda _: None) -> "Relayout":
        """Compute every upload's trials on the new layout, without storing them, and return `self`.

        This is repeated a few times, to include files that are uploaded in the meantime.
        """
        for _ in range(_CATCH_UP_ROUNDS):
            with cutter.database.reading() as connection:
                waiting = [
                    row for row in self._uploads(connection) if _version(row) not in self._spool_offsets
                ]
            for done, upload in enumerate(waiting):
                progress(done / len(waiting))
                self.failures.pop(upload.id, None)
                result = self._realign(cutter, upload) or self._cut(cutter, upload)
                self._spool_offsets[_version(upload)] = self._spool.seek(0, 2)
                pickle.dump(result, self._spool)
            if not waiting:
                break
        return self

    def store(self, connection: Connection, domain: Domain) -> None:
        """Store the layout and all its trials. The caller holds the domain's lock."""
        before = [require_unchanged(connection, domain, setup) for setup in self.setups]
        present = {upload.id: upload for upload in self._uploads(connection)}
        if not all(_version(upload) in self._spool_offsets for upload in present.values()):
            raise _kept_changing()
        sources = select(func.count()).where(participants.c.id.in_(self.course.sources))
        if connection.scalar(sources) != len(self.course.sources):
            raise OutdatedError("Someone whose upload shaped the new layout has been erased: try again.")
        put_on_course(connection, domain, before, self.course)
        setups = [setup_of(connection, domain, setup.name) for setup in self.setups]
        with journalled(connection, domain) as journal:
            matchers = {
                upload.id: [Matcher(connection, journal, upload, setup) for setup in setups]
                for upload in present.values()
            }
            waiting = deque(present)
            while waiting:
                upload_id = waiting.popleft()
                new_holders = self._carry_over(connection, present[upload_id], matchers[upload_id])
                waiting.extend(holder for holder in new_holders if holder in present)
            # The newest upload comes first, because its date prevails for a trial that several files hold.
            for upload in reversed(present.values()):
                for matcher in matchers[upload.id]:
                    if matcher.waiting and isinstance(cut := self._result(upload), CutFile):
                        matcher.add_waiting(cut)

    def _uploads(self, connection: Connection) -> list[Record]:
        """Return the uploads that belong to these contexts or have a trial there, oldest first."""
        ids = [setup.id for setup in self.setups]
        own = select(uploads.c.id).where(uploads.c.context_id.in_(ids)).correlate(None)
        holding = own.union(select(trials.c.upload_id).where(trials.c.context_id.in_(ids)))
        rows = connection.execute(UPLOADS.where(uploads.c.id.in_(holding)).order_by(uploads.c.id))
        return [row for row in rows if row.id != self._without]

    def _realign(self, cutter: Cutter, upload: Record) -> RealignedTrials | None:
        if not self._may_realign or upload.channels is None or upload.removed:
            return None
        assert self.course.layout is not None
        with cutter.database.reading() as connection:
            if _shares_trials(connection, upload.id):
                return None
            own = select(trials).filter_by(upload_id=upload.id).order_by(trials.c.start)
            rows = [row._asdict() for row in connection.execute(own)]
        if {row["context_id"] for row in rows} - {setup.id for setup in self.setups}:
            return None
        work = partial(realign_trials, rows, upload.channels, self.setups[0].spec, self.course.layout)
        realigned: RealignedTrials | None = cutter.run(work)
        return realigned

    def _cut(self, cutter: Cutter, upload: Record) -> CutFile | None:
        try:
            cut = cutter.cut(cutter.kept(upload), self.setups[0].spec, self.course)
        except InputError as error:
            self.failures[upload.id] = str(error)
            return None
        if not any(trial.restorable for trial in cut.trials):
            self.failures[upload.id] = cut.verdict or "It holds no whole trial of the context's layout."
            return None
        return cut

    def _result(self, upload: Record) -> CutFile | RealignedTrials | None:
        self._spool.seek(self._spool_offsets[_version(upload)])
        result: CutFile | RealignedTrials | None = pickle.load(self._spool)
        return result

    def _carry_over(self, connection: Connection, upload: Record, matchers: list[Matcher]) -> set[int]:
        """Store one upload's trials as they were realigned or cut again for the new layout.

        If the upload loses a trial of which another upload has a copy, that one becomes the trial's source.
        Returns the ids of such uploads, which the caller must process again.
        """
        result = self._result(upload)
        if result is None:
            return {holder for matcher in matchers for holder in matcher.set_aside(self.failures[upload.id])}
        if not isinstance(result, CutFile):
            if not all(matcher.realign(result) for matcher in matchers):
                raise _kept_changing()
            return set()
        if upload.context_id in {matcher.setup.id for matcher in matchers}:
            is_sketch_valid = self.setups[0].course.settings == self.course.settings
            evidence = (
                {"rank": result.rank, "channels": result.channels} if is_sketch_valid else result.evidence
            )
            connection.execute(uploads.update().filter_by(id=upload.id), evidence)
        return {holder for matcher in matchers for holder in matcher.carry_over(result)}


def _version(upload: Record) -> _UploadVersion:
    return upload.id, upload.digest, str(upload.options)


def _kept_changing() -> OutdatedError:
    return OutdatedError("The context kept changing while it was cut again: try when uploads pause.")


def _shares_trials(connection: Connection, upload_id: int) -> bool:
    """Return whether this upload and any other contain the same trial, whichever was uploaded first."""
    holds_copies = exists().where(copies.c.upload_id == upload_id)
    is_copied = exists().where(trials.c.upload_id == upload_id, copies.c.trial_id == trials.c.id)
    return bool(connection.scalar(select(holds_copies | is_copied)))


@dataclass(frozen=True)
class Placement:
    """A file that has been cut into trials for a context, with the course and layout that the cut assumed.

    Storing it puts the context on that course.
    """

    setup: ContextSetup  # as it was read
    course: CourseSetup  # as it will be
    cut: CutFile
    relayout: Relayout | None = None  # of the course's other files, if this one replaces their layout
    notes: tuple[str, ...] = ()

    @property
    def is_routine(self) -> bool:
        """Whether the file can be stored without creating its context or changing the course or layout."""
        return self.setup.layout_id is not None and self.course == self.setup.course

    def store(self, connection: Connection, domain: Domain, person: int) -> tuple[int, ContextSetup]:
        """Create or update the context and its layout as the file requires. Return its id and setup.

        `person` is the id of the participant whose file it is.
        """
        setup, course = require_unchanged(connection, domain, self.setup), self.course
        if self.is_routine and setup.id:
            return setup.id, setup
        if course.origin is None:
            course = replace(course, sources=sorted({*course.sources, person}))
        if self.relayout:
            self.relayout.course = course
            self.relayout.store(connection, domain)
        else:
            put_on_course(connection, domain, [setup], course)
        return find_context(connection, domain, setup.name)

    def check_vehicle(self, setup: ContextSetup, any_vehicle: bool) -> None:
        """Refuse the file if it names another vehicle than the context's."""
        names = [name for name in (self.cut.equipment, setup.equipment) if name]
        if not any_vehicle and len({"".join(filter(str.isalnum, name.casefold())) for name in names}) > 1:
            raise ConflictError(
                f"The file names the vehicle {self.cut.equipment}, and the context {setup.name} is for "
                f"{setup.equipment}. Use a context of its own, or add any_vehicle=true if they are the same.",
                code="vehicle",
            )

    def names_vehicle(self, caller: Caller, any_vehicle: bool) -> bool:
        """Return whether to set the context's vehicle, if it has none, to the one that the file names.

        A personal key may do that only for a new context.
        """
        is_allowed = not any_vehicle and not (caller.personal and self.setup.id)
        return bool(is_allowed and self.cut.equipment and not self.setup.equipment)

    def name_vehicle(
        self, connection: Connection, setup: ContextSetup, caller: Caller, any_vehicle: bool
    ) -> None:
        """Give a context that has no vehicle the one that the file names."""
        if self.names_vehicle(caller, any_vehicle):
            connection.execute(contexts.update().filter_by(id=setup.id), {"equipment": self.cut.equipment})


def place_file(cutter: Cutter, domain: Domain, setup: ContextSetup, file: KeptFile) -> Placement:
    """Cut a file into trials, and return them with the course that the file's context should be on.

    A context that has a layout keeps it. Otherwise the context joins an existing course that matches the
    file's positions, or else gets a layout that is surveyed from this file.
    """
    cut = cutter.cut(file, setup.spec, setup.course)
    if setup.layout:
        return Placement(setup, setup.course, cut)
    for course in _courses_beneath(cutter, domain, setup, cut):
        if shared := _usable_cut(cutter, file, setup.spec, course):
            note = f"It was recorded on the course {course.name}, so it shares that line and segments."
            return Placement(setup, course, shared, notes=(note,))
    surveyed = [cut.rank] if cut.rank else []
    return Placement(setup, replace(setup.course, layout=cut.layout, surveyed=surveyed), cut)


def _courses_beneath(cutter: Cutter, domain: Domain, setup: ContextSetup, cut: CutFile) -> list[CourseSetup]:
    """Return the existing courses whose outline matches the positions in a context's first file.

    The list is empty if a user has stated the context's course.
    """
    if not cut.sketch or setup.course_stated or setup.course != CourseSetup(setup.course.name):
        return []
    sketch = unpack_sketch(cut.sketch)
    alike = layouts.c.mapped_length.between(sketch.extent / _SIMILAR_LENGTH, sketch.extent * _SIMILAR_LENGTH)
    names = select(contexts.c.course).join(layouts).where(contexts.c.domain_id == domain.id, alike)
    with cutter.database.reading() as connection:
        if any(other.name != setup.name for other in setups_on(connection, domain, setup.course.name)):
            return []
        known = dict.fromkeys(connection.scalars(names.order_by(contexts.c.id)))
        courses = [setups_on(connection, domain, name)[0].course for name in known]
    sport = sport_of(setup.spec)
    return [one for one in courses if one.layout and cutter.run(partial(sport.lies_on, sketch, one.layout))]


def _usable_cut(
    cutter: Cutter, file: KeptFile, spec: DomainSpec, course: CourseSetup, with_sketch: bool = False
) -> CutFile | None:
    with suppress(InputError):
        if (cut := cutter.cut(file, spec, course, with_sketch)).usable:
            return cut
    return None


def place_upload(
    cutter: Cutter, domain: Domain, setup: ContextSetup, file: KeptFile, caller: Caller, dry_run: bool
) -> Placement:
    """Cut an upload into trials as `place_file` does, but correct a new course's layout if it is wrong.

    A layout is first surveyed from one file, which may be truncated, in the wrong unit or from another
    course. That layout would mistime or refuse the very files that could correct it, so the course is
    surveyed again with each of its next few files.
    """
    if not (setup.layout_id and setup.has_few_files and 0 < len(setup.course.surveyed) < CONFIRMING_FILES):
        return place_file(cutter, domain, setup, file)
    accepted = _usable_cut(cutter, file, setup.spec, setup.course, with_sketch=True)
    own = accepted or _usable_cut(cutter, file, setup.spec, replace(setup.course, layout=None))
    if own and own.rank and own.sketch:
        if correction := _correct_layout(cutter, domain, setup, file, own, bool(accepted), caller):
            return correction
        if not accepted and not dry_run:
            remembered = {"refused_rank": own.rank, "refused_sketch": own.sketch}
            with cutter.database.writing() as connection:
                find_domain(connection, domain.id, lock=True)
                connection.execute(layouts.update().filter_by(id=setup.layout_id), remembered)
    if accepted:
        return Placement(setup, setup.course, accepted)
    try:
        return place_file(cutter, domain, setup, file)
    except InputError as error:
        if own is None:
            raise
        raise InputError(f"{error} {_FIRST_FILE_MAY_BE_WRONG}") from None


def _correct_layout(
    cutter: Cutter,
    domain: Domain,
    setup: ContextSetup,
    file: KeptFile,
    own: CutFile,
    fits: bool,
    caller: Caller,
) -> Placement | None:
    """Survey the course again with a new file, and return the file's `Placement` on a corrected layout.

    Returns None if the present layout should stay. `own` is a cut of the file that includes its sketch, and
    `fits` says whether the present layout accepts the file. If it does not, the last file that the layout
    refused is surveyed too, and the layout is replaced only if more files fit the new one than stop fitting.
    """
    assert own.rank
    assert own.sketch
    held, arrivals = setup.course, [_RankedSketch(own.rank, own.sketch)]
    with cutter.database.reading() as connection:
        sharing = setups_on(connection, domain, held.name)
        same = select(*uploads.c["id", "context_id"]).filter_by(domain_id=domain.id, identity=own.identity)
        earlier = connection.execute(same).first()
        last = select(*layouts.c["refused_rank", "refused_sketch"]).filter_by(id=setup.layout_id)
        refused = connection.execute(last.where(layouts.c.refused_rank != own.rank)).first()
    if setup not in sharing:
        raise _kept_changing()
    if earlier and earlier.context_id != setup.id:
        return None
    if refused and not fits:
        arrivals.append(_RankedSketch(*refused))
    replaced = earlier.id if earlier else None
    kept = [one for one in _sketches(cutter, sharing, held.settings) if one.upload_id != replaced]
    try:
        surveyed = _survey(cutter, setup.spec, held, [*kept, *arrivals], held.layout)
    except InputError:
        return None
    if surveyed.origin or (fits and _agree(setup.spec, held, surveyed)):
        return None
    if (cut := _usable_cut(cutter, file, setup.spec, surveyed)) is None:
        return None
    relayout = Relayout(sharing, surveyed, without=replaced).prepare(cutter)
    lost = len(relayout.failures)
    if not fits and len(arrivals) + relayout.uploads - lost + _was_cut_short(held, surveyed) <= lost:
        return None
    with cutter.database.reading() as connection:
        losers = select(participants.c.name).join(uploads).where(uploads.c.id.in_(relayout.failures))
        if not all(caller.sees(name) for name in connection.scalars(losers)):
            return None  # a key for some participants cannot overrule the files of others
    notes = []
    if relayout.uploads:
        notes.append(
            "With this file the context's layout was surveyed anew, and its earlier files were cut again."
        )
    if lost:
        notes.append(f"Of those, {lost} no longer fit and do not count. Their trials give the reason.")
    return Placement(setup, surveyed, cut, relayout, tuple(notes))


def _was_cut_short(held: CourseSetup, surveyed: CourseSetup) -> bool:
    """Return whether the present layout, `held`, is a little shorter than the newly `surveyed` one.

    When two files disagree, that favours the longer layout, because a recording may well lack its end.
    """
    ours, theirs = (course.layout.axis.values[-1] if course.layout else 0 for course in (held, surveyed))
    return theirs / _SIMILAR_LENGTH < ours < theirs


def survey_for_training(cutter: Cutter, domain_id: int, name: str) -> None:
    """Survey a course afresh and store the result, unless a model was trained on its layout."""
    with cutter.database.reading() as connection:
        setups = setups_on(connection, find_domain(connection, domain_id), name)
        if not setups or setups[0].layout is None or is_trained_on(connection, setups):
            return
    held = setups[0].course
    if not (sketches := _sketches(cutter, setups, held.settings)):
        return
    # A line that is only a guess stays where it is once a user has laid out segments from it.
    previous = held.layout if held.layout and held.layout.fixed_segments else None
    try:
        surveyed = _survey(cutter, setups[0].spec, held, sketches, previous)
    except InputError:
        return
    if surveyed.origin:
        return
    relayout = Relayout(setups, surveyed).prepare(cutter)
    with cutter.database.writing() as connection:
        domain = find_domain(connection, domain_id, lock=True)
        if 2 * len(relayout.failures) <= relayout.uploads and not is_trained_on(connection, setups):
            relayout.store(connection, domain)


def prepare_reset(
    cutter: Cutter, domain_id: int, context: str, settings: ContextSettings, progress: Progress
) -> Relayout:
    """Survey a context's course with new settings, cut its files again, and return the unstored result.

    A model loses what it learned of a course when the layout gets a new id. So a layout that a model was
    trained on is kept if the survey agrees with it. If an agreeing layout must be replaced anyway, because
    the settings have changed or it came from an erased person's files, the new one keeps the old id. Raises
    ProblemError if no file can be cut.
    """
    with cutter.database.reading() as connection:
        domain = find_domain(connection, domain_id)
        setups = setups_on(connection, domain, find_context(connection, domain, context)[1].course.name)
        is_trained = is_trained_on(connection, setups)
    held = setups[0].course
    same_lines = settings.model_copy(update={"length": held.settings.length}) == held.settings
    if sketches := _sketches(cutter, setups, settings, of_all=True):
        target = held if settings == held.settings else CourseSetup(held.name, settings)
        course = _survey(cutter, domain.spec, target, sketches, held.layout if same_lines else None)
        if is_trained and _agree(domain.spec, held, course):
            if target is held and not held.disowned:
                course = held
            elif _has_same_points(domain.spec, held.layout, course.layout):
                course = replace(course, origin=held.origin)
    else:
        course = _unsurveyed_course(cutter, setups, settings)
    relayout = Relayout(setups, course, cut_again=True).prepare(cutter, progress)
    if relayout.failures and len(relayout.failures) == relayout.uploads:
        raise ProblemError(f"{_UNCHANGED} {min(relayout.failures.items())[1]}")
    return relayout


def _has_same_points(spec: DomainSpec, old: Layout | None, new: Layout | None) -> bool:
    """Return whether two layouts have as many axis points, and their segments lie at the same places.

    A model's bases for the old layout are then valid for the new one.
    """
    return bool(old and new and len(old.axis.values) == len(new.axis.values) and keeps_places(spec, old, new))


def _unsurveyed_course(cutter: Cutter, setups: list[ContextSetup], settings: ContextSettings) -> CourseSetup:
    """Return the course with new settings and without a new survey, for when no file gave a sketch.

    That happens if the course has no files, if no file fits the settings, or if its sport has one layout for
    all courses.
    """
    held = setups[0].course
    with cutter.database.reading() as connection:
        theirs = UPLOADS.where(uploads.c.context_id.in_([setup.id for setup in setups]))
        first = connection.execute(theirs.order_by(uploads.c.id).limit(1)).first()
        is_empty = not has_trials(connection, setups)
    if is_empty:
        return held if settings == held.settings else CourseSetup(held.name, settings)
    try:
        if first:
            cutter.cut(cutter.kept(first), setups[0].spec, CourseSetup(held.name, settings))
    except InputError as error:
        raise ProblemError(f"{_UNCHANGED} {error}") from None
    return replace(held, settings=settings, disowned=False)


@dataclass(frozen=True)
class _RankedSketch:
    rank: str
    sketch: bytes
    upload_id: int | None = None  # None for a file that is not stored


def _sketches(
    cutter: Cutter, setups: Sequence[ContextSetup], settings: ContextSettings, of_all: bool = False
) -> list[_RankedSketch]:
    """Return the sketches (single-file estimates of the course) that a survey of the course should use.

    They come from the uploads that `survey_rank` puts first, which are those with the most channels. A file
    is read again if it has no stored sketch for these settings. Uploads with no whole trial on the present
    layout are left out, unless `of_all` is set.
    """
    spec, course = setups[0].spec, CourseSetup(setups[0].course.name, settings)
    query = UPLOADS.where(uploads.c.context_id.in_([setup.id for setup in setups]))
    if not of_all:
        is_whole = exists().where(trials.c.upload_id == uploads.c.id, trials.c.restorable)
        holds_copies = exists().where(copies.c.upload_id == uploads.c.id)
        query = query.where(uploads.c.rank.is_not(None), is_whole | holds_copies)
    with cutter.database.reading() as connection:
        ranked = sorted(connection.execute(query), key=lambda row: (row.rank is None, row.rank or ""))

    def sketches() -> Iterator[_RankedSketch]:
        for upload in ranked:
            with cutter.database.reading() as connection:
                stored = connection.scalar(select(uploads.c.sketch).filter_by(id=upload.id))
            if stored and upload.rank and settings == setups[0].course.settings:
                yield _RankedSketch(upload.rank, stored, upload.id)
                continue
            with suppress(InputError):
                cut = cutter.cut(cutter.kept(upload), spec, course)
                if cut.rank and cut.sketch:
                    yield _RankedSketch(cut.rank, cut.sketch, upload.id)

    return list(islice(sketches(), SURVEYED))


def _survey(
    cutter: Cutter,
    spec: DomainSpec,
    held: CourseSetup,
    sketches: Sequence[_RankedSketch],
    previous: Layout | None,
) -> CourseSetup:
    """Combine the sketches into a layout, and return the course `held` with that layout.

    If the layout differs from the one in `held`, the returned course's `origin` is None, so that the layout
    will be stored under a new id.
    """
    unpacked = [unpack_sketch(one.sketch) for one in sketches]
    layout: Layout = cutter.run(partial(sport_of(spec).survey, unpacked, spec, held.settings, previous))
    ids = [one.upload_id for one in sketches]
    senders = select(uploads.c.participant_id).where(uploads.c.id.in_(ids))
    performers = select(trials.c.participant_id).where(trials.c.upload_id.in_(ids))
    with cutter.database.reading() as connection:
        sources = sorted(connection.scalars(senders.union(performers)))
    course = CourseSetup(
        held.name, held.settings, layout, None, sources, sorted(one.rank for one in sketches)
    )
    is_same = held.layout and held.layout.version == layout.version
    return replace(course, layout=held.layout, origin=held.origin) if is_same else course


def _agree(spec: DomainSpec, held: CourseSetup, surveyed: CourseSetup) -> bool:
    return bool(held.layout and surveyed.layout and sport_of(spec).agree(held.layout, surveyed.layout))
