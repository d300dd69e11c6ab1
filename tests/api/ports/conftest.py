"""Every test here runs both ways, with ports steered and with ports bound, unless it names one."""

import pytest

from api.ports.helpers import WITHOUT_STEERING


# The two ways allocate alike, so one is enough for the sanitizers.
@pytest.fixture(params=["steered", pytest.param("bound", marks=pytest.mark.release_only)])
def way(request):
    return request.param


@pytest.fixture
def start_daemon(start_daemon, way):
    def start(*flags, wrapper=(), **options):
        refusal = WITHOUT_STEERING if way == "bound" else []
        return start_daemon(*flags, wrapper=[*wrapper, *refusal], **options)

    return start
