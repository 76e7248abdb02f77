import pytest

from tests.live import eventually, is_gone


@pytest.mark.stops_the_server
def test_a_drain_that_serve_never_finishes_ends_with_the_cause(own_server):
    launcher, processes = own_server.process.process, own_server.process.descendants()
    (controller,) = own_server.processes("ServeController")
    controller.suspend()
    launcher.terminate()
    assert launcher.wait(120) == 1
    assert "Serve did not drain within 21 s" in own_server.process.log.read_text()
    assert eventually(lambda: all(map(is_gone, processes)), 10)
