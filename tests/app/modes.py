"""For a test whose subject has nothing to do with the database or the broker: validation, wording, sums.

Every endpoint must still be reached in distributed mode. Storage, jobs, locks, order and erasure run in both.
"""

import pytest

embedded_only = pytest.mark.parametrize("service", ["embedded"], indirect=True)
distributed_only = pytest.mark.parametrize("service", ["distributed"], indirect=True)
