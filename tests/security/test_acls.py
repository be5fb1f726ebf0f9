"""The ACLs that `check --print-acls` lists are enough, and each is needed."""

import json

import pytest
from confluent_kafka.admin import AclOperation

from tests.support.deployment import COMMAND
from tests.support.receivers import StandIn
from tests.support.secured import only_message
from tests.support.streams import traffic, write_lines
from tests.support.tools import Child


def test_every_command_works_with_the_printed_acls_and_topics(secured, tmp_path):
    predictions, outcomes = traffic(6, rows=400, shifted=[4, 5])
    with StandIn() as receiver:
        service = secured(routes=[{"type": "webhook", "url": receiver.url}])
        service.create_printed_topics()
        service.grant(*service.printed_acls())
        service.produce("predictions", predictions)
        service.produce("outcomes", outcomes)
        worker = service.start()
        service.wait_for_events(1, "alerts")
        with Child([*COMMAND, "route", "--config", service.path], tmp_path / "route.log") as router:
            router.wait_for(lambda: receiver.requests, "the alert to be routed")
            assert router.stop() == 0

    def command(*words):
        done = service.command(*words)
        assert (done.returncode, "WARNING" in done.stderr) == (0, False), done.stdout + done.stderr
        return done.stdout

    assert "Ready to run" in command("check")
    assert json.loads(command("tail", "--json", "--no-follow"))["data"]["status"] == "firing"
    assert worker.get("/report")[0] == 200
    assert "will not page for 1h" in command("silence", "--feature", "age", "--for", "1h")
    assert "may page again" in command("silence", "--feature", "age", "--for", "0")
    command("reference", "accept")
    files = (write_lines(tmp_path / name, rows) for name, rows in (("p.jsonl", predictions), ("o.jsonl", outcomes)))
    command("reference", "load", "--predictions", next(files), "--outcomes", next(files))
    command("retire", "--monitor", "model")
    assert service.wait_for_events(2, "alerts")[-1]["data"]["status"] == "resolved"
    assert worker.stop() == 0
    assert "WARNING" not in worker.output + router.output
    login = [f"-X{name}={value}" for name, value in service.config.kafka.items()]
    assert "Wrote" in command("init", "--topic", service.topic("predictions"), "--force", *login)


@pytest.mark.parametrize("group_protocol", ["classic", "consumer"])
def test_each_missing_acl_is_named_at_the_start(secured, group_protocol):
    service = secured(login={"group.protocol": group_protocol})
    service.create_own_topics()
    service.grant(*(acls := service.printed_acls()))
    for acl in acls:
        resource, name, operation = acl[0].name, acl[1], acl[5]
        if group_protocol == "consumer" and resource != "GROUP":
            continue
        service.revoke(acl)
        is_output = name in (service.topic("alerts"), service.topic("scores"))
        if operation == AclOperation.DELETE or (operation == AclOperation.READ and is_output):
            # Without these, old blocks stay and the report is unavailable, but monitoring goes on.
            worker = service.start().wait_until_ready()
            assert worker.stop() == 0
            message = worker.output
        else:
            message = only_message(service.command("run"))
        assert "check --print-acls" in message and ("group" if resource == "GROUP" else name) in message, acl
        service.grant(acl)


def test_topics_that_it_may_not_create_are_one_message(secured):
    service = secured()
    service.grant(*service.printed_acls())
    assert "check --print-topics" in only_message(service.command("run"))
