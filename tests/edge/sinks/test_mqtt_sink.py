"""The MQTT sink against a real mosquitto."""

import signal
import socketserver

import pytest

from tests.edge.sinks.support import result, send, sender, serving, stored
from tests.support.waiting import until


def test_every_accepted_message_arrives_in_order_across_a_broker_restart_and_kills(mosquitto, state):
    broker = mosquitto()
    to = f"mqtt://{broker.address}/fruit"
    with sender(to, state) as first:
        first.accept(0, 20)
        until(lambda: len(broker.frames) == 20)
        broker.process.send_signal(signal.SIGSTOP)  # So that the kill finds a message unconfirmed.
        first.accept(20, 40)
    broker.process.send_signal(signal.SIGCONT)
    broker.stop()
    with sender(to, state) as second:
        second.accept(40, 60)
    with sender(to, state) as third:
        third.accept(60, 80)
        broker.start()
        until(lambda: 79 in broker.frames)

    assert first.returncode == second.returncode == -signal.SIGKILL
    once_each = {message["id"]: message["frame"] for message in broker.messages}
    assert list(once_each.values()) == list(range(80))


def test_a_short_run_delivers_before_it_ends_and_a_label_stays_out_of_the_topic(mosquitto, opened):
    broker = mosquitto()
    sink = opened(f"mqtt://{broker.address}/shop%201/fruit")
    for frame in range(30):
        sink.send(result(frame, "../#/+ äpfel"))
    sink.close()

    assert sink.counters() == {"sent": 30, "waiting": 0, "dropped": 0, "rejected": 0, "failures": 0}
    until(lambda: broker.frames == list(range(30)))
    assert {message["topic"] for message in broker.messages} == {"shop 1/fruit"}
    assert broker.messages[0]["annotations"] == [{"label": "../#/+ äpfel", "score": 0.9, "box": None}]


def test_a_wrong_password_loses_nothing_and_a_new_login_finds_the_messages(
    mosquitto, opened, state, monkeypatch, caplog, tmp_path
):
    broker = mosquitto()
    broker.set_passwords({"pi": "right-sesame"})
    monkeypatch.setenv("CVSDK_MQTT_PASSWORD", "wrong-sesame")
    sink = opened(f"mqtt://old@{broker.address}/fruit")
    send(sink, range(5))
    sink.close()
    assert sink.counters()["waiting"] == 5
    assert "the password in CVSDK_MQTT_PASSWORD" in caplog.text
    assert "still waiting" in caplog.text

    file = tmp_path / "password"
    file.write_text("also-wrong-sesame")
    sink = opened(f"mqtt://{broker.address}/fruit", username="pi", password_file=file)
    until(lambda: sink.counters()["failures"])
    file.write_text("right-sesame\r\n", encoding="utf-8-sig")
    until(lambda: broker.frames == list(range(5)))
    assert "sesame" not in f"{caplog.text} {sink!r} {stored(state)}"


def test_a_topic_that_the_user_may_not_write_loses_nothing(mosquitto, opened, tmp_path, caplog):
    (tmp_path / "acl").write_text("topic read #\n")
    broker = mosquitto(f"acl_file {tmp_path}/acl")
    sink = opened(f"mqtt://{broker.address}/fruit")
    send(sink, range(3))
    until(lambda: sink.counters()["failures"] > 10)
    assert "does not let this user publish" in caplog.text

    (tmp_path / "acl").write_text("topic readwrite #\n")
    broker.set_passwords({})
    until(lambda: broker.frames == [0, 1, 2])


@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
def test_messages_too_large_for_the_broker_do_not_block_the_rest(mosquitto, opened, limit):
    broker = mosquitto(f"{limit} 1000")
    sink = opened(f"mqtt://{broker.address}/fruit")
    for frame in range(6):
        sink.send(result(frame, "x" * 2000 if frame in (1, 2) else "apple"))
    until(lambda: not sink.counters()["waiting"] and len(broker.frames) == 4)
    assert broker.frames == [0, 3, 4, 5]
    assert sink.counters()["rejected"] == 2


def test_tls_checks_the_broker_and_shows_a_client_certificate(mosquitto, opened, tls, caplog):
    broker = mosquitto(*tls.lines, "require_certificate true")
    for host, settings, advice in [
        ("127.0.0.1", {"cert_file": tls.client}, "`ca_file`"),
        ("localhost", {"cert_file": tls.client, "ca_file": tls.ca}, "Hostname mismatch"),
        ("127.0.0.1", {"ca_file": tls.ca}, "certificate"),
    ]:
        caplog.clear()
        sink = opened(f"mqtts://{host}:{broker.port}/fruit", outbox="fruit", **settings)
        sink.send(result(0))
        sink.close()
        assert sink.counters()["sent"] == 0
        assert advice in caplog.text

    opened(f"mqtts://{broker.address}/fruit", outbox="fruit", ca_file=tls.ca, cert_file=tls.client)
    until(lambda: broker.frames == [0, 0, 0])


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b""], ids=["says so", "hangs up"])
def test_a_broker_without_mqtt_5_gets_3_1_1(opened, stack, refusal):
    published = []

    class OldBroker(socketserver.BaseRequestHandler):
        def handle(self):
            if b"MQTT\x04" not in self.request.recv(1000):
                self.request.sendall(refusal)
                return
            self.request.sendall(b"\x20\x02\x00\x00")
            published.append(self.request.recv(1000))
            self.request.sendall(b"\x40\x02\x00\x01")
            self.request.recv(1000)

    server = stack.enter_context(serving(socketserver.TCPServer(("127.0.0.1", 0), OldBroker)))
    sink = opened(f"mqtt://127.0.0.1:{server.server_address[1]}/fruit")
    sink.send(result(7))
    sink.close()
    assert sink.counters()["sent"] == 1
    assert b'"frame":7' in published[0]
