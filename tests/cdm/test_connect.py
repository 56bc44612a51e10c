import pytest

from ohdsi_rarefeat.cdm.connect import connect, opened
from ohdsi_rarefeat.core.errors import DatabaseError
from tests.support.extractions import mci_members


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return mci_members(1, 2).write(tmp_path_factory.mktemp("connect") / "cdm.duckdb")


@pytest.mark.parametrize("form", ["{}", "duckdb:///{}", None])
def test_an_address_is_opened_and_closed_again_even_after_an_error(file, form):
    with pytest.raises(KeyError), opened(form.format(file) if form else file) as cdm:
        persons = cdm.count("person")
        raise KeyError
    assert persons == 2
    with pytest.raises(DatabaseError, match="closed"):
        cdm.count("person")


def test_an_open_database_stays_open(file):
    with connect(file) as mine:
        with opened(mine) as cdm:
            assert cdm is mine
        assert mine.count("person") == 2
