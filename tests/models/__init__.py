import pytest

pytest.register_assert_rewrite("tests.models.suite", "tests.models.ratings.suite")
