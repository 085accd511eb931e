import pytest

from nearwise import LEGO, OnlineITML, OnlineLDML


@pytest.fixture(params=[OnlineLDML, OnlineITML, LEGO], scope="session")
def algorithm(request):
    return request.param
