"""How tests are dealt to pytest-xdist's workers. Each worker makes its own services and cohorts."""

import pytest
from xdist.scheduler import LoadScopeScheduling

# The files of each of these share much, so one worker takes them all. Otherwise it takes a file at a time.
_TOGETHER = ("tests/app/", "tests/web/")
# The longest go first, so that short ones are left to even out the end.
_FIRST = (*_TOGETHER, "tests/test_first_use.py", "tests/deployment/", "tests/faults/", "tests/subskill/")


class _Scheduling(LoadScopeScheduling):
    def _split_scope(self, nodeid):
        return next(filter(nodeid.startswith, _TOGETHER), nodeid.partition("::")[0])


def pytest_xdist_make_scheduler(config, log):
    config.option.loadscopereorder = False  # which would go by the number of tests
    return _Scheduling(config, log)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in _FIRST])
