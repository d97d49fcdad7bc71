"""Being here, it also lets every suite import `support`."""

import pytest

pytest.register_assert_rewrite("support")
