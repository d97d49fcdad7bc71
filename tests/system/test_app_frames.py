"""At many random points, an application's frames equal its runtime's own backtrace."""

import subprocess

import pytest

from support import harness, interpreters
from support.interpreters import app_frames, names

pytestmark = pytest.mark.root
ALL = interpreters.chosen()
# What native code lies between the function by_qsort and the one that it gives to be called.
SORTERS = {"python": "qsort", "ruby": "qsort", "php": "zend_insert_sort"}


def settle(daemon, workload):
    """Lets it run once the daemon has read its frames, however busy the machine is."""
    harness.wait_for(
        lambda: daemon.value("SELECT count(*) FROM frames WHERE language IS NOT NULL"),
        "the interpreter to be recognised",
    )
