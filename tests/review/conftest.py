import pytest

from micad.feedback import trainer


@pytest.fixture(scope="module")
def small_forests():
    """For tests of what becomes of a model. A learning grows 30 forests, whatever the table."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "_TREES", 24)
        patch.setattr(trainer, "_TRIAL_TREES", 8)
        yield
