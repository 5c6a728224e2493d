from tests.lessons.conftest import server  # noqa: F401 (a fixture)
