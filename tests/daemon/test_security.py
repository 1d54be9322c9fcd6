"""Passwords, certificates and the addresses that need them."""

import base64
import socket
import subprocess

from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon
from tests.support.device import MQTT_BED, Device
from tests.support.processes import free_port, hypnod, program, wait_until
from tests.support.subscriber import Subscriber

PASSWORD = "correct horse, ü"


def certificate(folder, name, *options):
    subprocess.run(
        [
            *(program("openssl"), "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-keyout", f"{name}.key", "-out", f"{name}.pem", *options),
        ],
        cwd=folder,
        check=True,
        capture_output=True,
    )


def test_tls_with_a_client_certificate_and_passwords_from_credentials(tmp_path):
    certificate(tmp_path, "ca", "-addext", "keyUsage=keyCertSign")
    certificate(tmp_path, "other-ca", "-addext", "keyUsage=keyCertSign")
    signed = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
    certificate(tmp_path, "broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certificate(tmp_path, "client", *signed)
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    for options in (("-c", "-b", tmp_path / "users", "hypnod"), ("-b", tmp_path / "users", "ward")):
        subprocess.run([program("mosquitto_passwd"), *options, PASSWORD], check=True)
    (tmp_path / "acl").write_text(
        "user ward\ntopic hypnod/#\nuser hypnod\ntopic hypnod/#\ntopic deny hypnod/bed-1/stage\n"
    )
    broker = Mosquitto(
        tmp_path / "mosquitto",
        f"cafile {tmp_path}/ca.pem\ncertfile {tmp_path}/broker.pem\nkeyfile {tmp_path}/broker.key\n"
        f"require_certificate true\npassword_file {tmp_path}/users\nacl_file {tmp_path}/acl",
    )

    def log_in(client):
        client.tls_set(*(str(tmp_path / name) for name in ("ca.pem", "client.pem", "client.key")))
        client.username_pw_set("ward", PASSWORD)

    account = {"username": "hypnod", "password_file": "$CREDENTIALS_DIRECTORY/password"}
    tls = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
    daemon = Daemon(
        tmp_path,
        broker.port,
        {"bed-1": MQTT_BED, "bed-2": MQTT_BED},
        env={"CREDENTIALS_DIRECTORY": str(tmp_path)},
        mqtt=account | {"tls": tls},
        http=account,
    )
    with broker, Subscriber(broker.port, prepare=log_in) as subscriber, daemon:
        for path in ("/", "/metrics", "/healthz", "/api/beds"):
            for password, status in (("wrong", 401), (PASSWORD, 200)):
                token = base64.b64encode(f"hypnod:{password}".encode()).decode()
                daemon.headers = {"Authorization": f"Basic {token}"}
                assert daemon.get(path)[0] == status
        wait_until(lambda: subscriber.last("status"))

        # A refusal is no acknowledgement.
        Device(subscriber, "bed-1").send([0])
        wait_until(lambda: daemon.metric("hypnod_refused_messages_total"))
        Device(subscriber, "bed-2").send([0])
        wait_until(lambda: subscriber.stages("bed-2"))
        assert daemon.metric("hypnod_outbox_messages") > 0
        assert "refuses messages on hypnod/bed-1/stage" in daemon.log
        (tmp_path / "acl").write_text("pattern hypnod/#\n")
        broker.stop()
        broker.start()
        with Subscriber(broker.port, prepare=log_in) as newcomer:
            assert wait_until(lambda: newcomer.stages("bed-1"))[0]["epoch"] == 0
        assert "horse" not in daemon.log

        daemon.configure(mqtt={"port": broker.port, "tls": tls | {"ca_file": "other-ca.pem"}})
        distrusted = hypnod("night", "bed-1", "end", "-c", daemon.config)
    assert distrusted.returncode == 1
    assert "certificate verify failed" in distrusted.stderr


def test_the_embedded_broker_admits_only_its_account(tmp_path):
    (tmp_path / "password").write_text(PASSWORD)
    port, account = free_port(), {"username": "hypnod", "password_file": "password"}
    beds = {"bed-1": MQTT_BED}

    def log_in(client):
        client.username_pw_set("hypnod", PASSWORD)

    with Daemon(tmp_path, port, beds, mqtt=account | {"embedded": True}, idle_end_s=3) as daemon:
        stranger = hypnod("night", "bed-1", "end", "--port", port)
        with Subscriber(port, prepare=log_in) as subscriber:
            wait_until(lambda: subscriber.last("status"))
            Device(subscriber, "bed-1").send([0])
            wait_until(lambda: subscriber.last("bed-1/status").get("state") == "ended")
            with Subscriber(port, prepare=log_in, topics=["hypnod/+/stage"]) as newcomer:
                wait_until(newcomer.stages)
                assert daemon.stop() == 0
            wait_until(lambda: subscriber.last("status")["live"] is False)

    assert "Not authorized" in stranger.stderr
    assert subscriber.stages()[0]["stage"]
    assert [message.topic for message in newcomer.messages] == ["hypnod/bed-1/stage"]
    assert "Traceback" not in daemon.log


def test_a_password_is_in_force_after_a_reload(tmp_path):
    port, account = free_port(), {"username": "hypnod", "password_file": "password"}

    def reload(password):
        (tmp_path / "password").write_text(password)
        reloads = daemon.log.count("reloaded")
        daemon.reload()
        wait_until(lambda: daemon.log.count("reloaded") > reloads)

    def admits(password):
        daemon.headers = {
            "Authorization": "Basic " + base64.b64encode(b"hypnod:" + password).decode()
        }
        with socket.create_connection(("127.0.0.1", port)) as client:
            strings = b"".join(len(s).to_bytes(2) + s for s in (b"id", b"hypnod", password))
            body = b"\0\x04MQTT\x04\xc2\0\0" + strings
            client.sendall(bytes([0x10, len(body)]) + body)
            return client.recv(4)[3] == 0, daemon.get("/api/beds")[0] == 200

    with Daemon(tmp_path, port, {"bed-1": MQTT_BED}, mqtt={"embedded": True}) as daemon:
        with Subscriber(port) as earlier:
            wait_until(lambda: earlier.last("status"))
            daemon.configure(**{key: daemon.settings[key] | account for key in ("mqtt", "http")})
            reload("first")
            wait_until(lambda: not earlier.client.is_connected())
        assert [admits(b"wrong"), admits(b"first")] == [(False, False), (True, True)]
        reload("second")
        assert [admits(b"first"), admits(b"second")] == [(False, False), (True, True)]
        wait_until(lambda: daemon.metric("hypnod_broker_connected"))
    assert "next start" not in daemon.log
