from tests.http1_states import only_listed_transitions  # noqa: F401
