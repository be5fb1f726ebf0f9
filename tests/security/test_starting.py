"""What a worker refuses to start with, and what its HTTP port allows."""

import socket
import struct
import urllib.error
import urllib.request
from contextlib import closing

import psutil
import pytest
from confluent_kafka.admin import NewPartitions
from prometheus_client import CollectorRegistry

from stream_drift.kafka.http import serve
from tests.support.deployment import Deployment
from tests.support.secured import only_message
from tests.support.streams import config, monitor
from tests.support.tools import free_port, wait_for


@pytest.fixture
def service(secured_broker, tmp_path):
    with closing(Deployment(secured_broker, tmp_path, [monitor(outcomes=False)])) as deployment:
        yield deployment


def test_internal_topics_that_would_lose_state_are_refused(service):
    service.create_own_topics()
    unsafe = [
        ("blocks", "retention.ms", 604_800_000),
        ("blocks", "retention.bytes", 2**30),
        ("blocks", "cleanup.policy", "compact"),
        ("state", "cleanup.policy", "compact,delete"),
        ("progress", "cleanup.policy", "delete"),
    ]
    for change in (*unsafe, ("state", "max.message.bytes", 100_000)):
        service.set_topic(*change)
    state = service.topic("state")
    service.admin.create_partitions([NewPartitions(state, 17)])[state].result(60)
    wait_for(lambda: len(service.admin.list_topics(state, timeout=60).topics[state].partitions) == 17)
    message = only_message(service.command("run"))
    for topic, setting, value in unsafe:
        assert f"{service.topic(topic)} has {setting}={value}, which would lose state. Set it to" in message
    assert "has 17 partitions" in message and "max.message.bytes" in message


def test_an_unreachable_broker_is_one_message_and_sigterm_need_not_wait_for_it(service):
    address = f"127.0.0.1:{free_port()}"
    service.configure([monitor(outcomes=False)], kafka={"bootstrap.servers": address})
    worker = service.start()
    assert worker.get("/readyz") == (503, "starting")
    worker.process.terminate()
    assert f"Cannot reach Kafka at {address}" in only_message(service.command("run"))
    assert worker.process.wait(60) == 0


def test_a_busy_http_port_is_one_message(service):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"Cannot listen on {address}" in only_message(service.command("run", "--http", address))


def test_a_port_alone_is_on_loopback():
    settings = config()
    settings.http = ":0"
    with serve(settings, CollectorRegistry(), {}) as server:
        server.shutdown()
        assert server.server_address[0] == "127.0.0.1"


def test_an_address_without_a_port_is_one_message(service):
    assert "Cannot listen on localhost" in only_message(service.command("run", "--http", "localhost"))


def test_an_unwritable_state_dir_is_one_message(service, tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop a test that runs as root
    service.configure([monitor(outcomes=False)], state_dir=str(tmp_path / "file" / "state"))
    assert "Cannot use `state_dir`" in only_message(service.command("run"))


def test_http_listens_on_loopback_and_changes_nothing(service):
    host, _, _ = config().http.rpartition(":")
    service.configure([monitor(outcomes=False)], http=f"{host}:0")
    worker = service.start().wait_until_ready()
    (listening,) = (c.laddr for c in psutil.Process(worker.pid).net_connections() if c.status == psutil.CONN_LISTEN)
    assert listening.ip == "127.0.0.1"
    for method in ("POST", "PUT", "PATCH", "DELETE"):
        with pytest.raises(urllib.error.HTTPError, match="501"):
            urllib.request.urlopen(urllib.request.Request(f"http://{host}:{listening.port}/", method=method))
    assert worker.get(f"/../{service.path.name}")[0] == 404
    with socket.create_connection(listening) as probe:  # one that hangs up with a reset, as load balancers do
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert worker.get("/healthz")[0] == 200
    assert worker.stop() == 0
    assert "Traceback" not in worker.output
