"""Kafka over TLS with SASL, and Redis over TLS with a password: real servers, with a certificate made here."""

import json
import re
import subprocess
import sys
from contextlib import closing

import pytest
import redis
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

from streams.kafka.cluster import Cluster
from tests.support.events import pairs
from tests.support.services import ROOT, Services, free_port, get, until

SECRET = "hunter2/@#secret"
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    services = Services(folder := tmp_path_factory.mktemp("secured"))
    key, certificate, kafka_port, redis_port = folder / "key.pem", folder / "ca.pem", free_port(), free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (folder / "both.pem").write_text(key.read_text() + certificate.read_text())
    (folder / "secret").write_text(SECRET + "\n")
    services.configure()
    (listeners,) = (line for line in (folder / "kafka.properties").read_text().split() if line.startswith("listeners="))
    jaas, module = "listener.name.sasl_ssl.{}.sasl.jaas.config", "org.apache.kafka.common.security"
    kafka = f"""
        {listeners},SASL_SSL://127.0.0.1:{kafka_port}
        authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
        super.users=User:ANONYMOUS;User:ann
        ssl.keystore.type=PEM
        ssl.keystore.location={folder}/both.pem
        sasl.enabled.mechanisms=PLAIN,{",".join(SCRAM)}
        {jaas.format("plain")}={module}.plain.PlainLoginModule required user_ann="{SECRET}" user_cy="{SECRET}";
    """ + "".join(f"{jaas.format(name.lower())}={module}.scram.ScramLoginModule required;\n" for name in SCRAM)
    server = f"""
        requirepass "{SECRET}"
        tls-port {redis_port}
        tls-cert-file {certificate}
        tls-key-file {key}
        tls-auth-clients no
    """
    services.configure(kafka, server)
    try:
        services.up("kafka", "redis")
        with closing(Cluster(services.kafka, "any").admin()) as admin:
            for name in SCRAM:
                assert admin.alter_user_scram_credentials([UserScramCredentialUpsertion("ann", name, SECRET)]) == {
                    "ann": None
                }
        services.env |= {
            "RATERWATCH_KAFKA": f"127.0.0.1:{kafka_port}",
            "RATERWATCH_KAFKA_CA": str(certificate),
            "RATERWATCH_KAFKA_USERNAME": "ann",
            "RATERWATCH_KAFKA_PASSWORD_FILE": str(folder / "secret"),
            "RATERWATCH_REDIS": f"rediss://127.0.0.1:{redis_port}?ssl_ca_certs={certificate}",
            "RATERWATCH_REDIS_PASSWORD": SECRET,
        }
        yield services
    finally:
        services.stop_workers()
        services.local("down")


@pytest.fixture
def run(secured, cli, namespace, monkeypatch):
    def with_settings(*words, **changed):
        for name, value in (secured.env | {f"RATERWATCH_{k.upper()}": v for k, v in changed.items()}).items():
            monkeypatch.setenv(name, value)
        status, out, said = cli(*words, "--namespace", namespace)
        assert "hunter2" not in out + said
        return status, out + said

    return with_settings


@pytest.mark.parametrize("mechanism", ["PLAIN", *SCRAM])
def test_every_client_works_and_shows_no_secret(secured, run, namespace, mechanism, tmp_path):
    secured.env["RATERWATCH_KAFKA_MECHANISM"] = mechanism
    worker = secured.monitor(namespace)
    (path := tmp_path / "scores.jsonl").write_text("\n".join(map(json.dumps, pairs([3, 9], [2, 2]))))
    assert run("send", path)[0] == 0
    until(lambda: json.loads(run("status", "--json")[1])["counts"]["events"] == 4)
    assert "1 rejected records wait" in run("rejected")[1]
    shown = [until(lambda page=page: get(worker.url + page)) for page in ("/", "/metrics", "/readyz")]
    worker.terminate()
    assert worker.wait(20) == 0
    assert "hunter2" not in "".join(shown) + worker.log.read_text()
    assert not any(b"hunter2" in file.read_bytes() for file in (secured.folder / "redis").glob("*/*"))


@pytest.mark.parametrize(
    ("command", "changed", "cause"),
    [
        ("rejected", {"kafka_username": "bo", "kafka_mechanism": "PLAIN"}, "refused the login"),
        ("rejected", {"kafka_username": "bo", "kafka_mechanism": "SCRAM-SHA-512"}, "refused the login"),
        ("rejected", {"kafka_ca": ""}, "certificate is not trusted"),
        ("rejected", {"kafka_ca": "absent.pem"}, "not a PEM file"),
        ("rejected", {"kafka_tls": "false"}, "needs TLS or SASL"),
        ("rejected", {"kafka": "ann:hunter2@127.0.0.1:1"}, "is not HOST:PORT"),
        ("status", {"redis_password": "hunter2-wrong"}, "refused the login"),
        ("status", {"redis": "redis://localhost:1/hunter2@127.0.0.1"}, "expected a URL"),
        ("status", {"redis": "redis://127.0.0.1:1?pasword=hunter2"}, "expected a URL"),
    ],
)
def test_a_wrong_setting_is_one_line_that_names_it(run, command, changed, cause):
    status, said = run(command, **changed)
    assert (status, said.count("\n")) == (2, 1)
    assert cause in said


def test_check_names_each_missing_permission_and_the_documented_ones_are_enough(secured, run, namespace, monkeypatch):
    def allow(kind, *operations):
        pattern = ResourcePattern(ResourceType[kind], namespace, ACLResourcePatternType.PREFIXED)
        acls = [ACL("User:cy", "*", ACLOperation[name], ACLPermissionType.ALLOW, pattern) for name in operations]
        with closing(Cluster(secured.kafka, "any").admin()) as admin:
            assert not admin.create_acls(acls)["failed"]

    def says(*causes):
        return until(lambda: all(cause in run("check", "--scale", "1-4")[1] for cause in causes), 20)

    (rules,) = re.findall(r"`(~raterwatch.*?)`", (ROOT / "docs/going-live.md").read_text())
    client = redis.Redis.from_url(secured.redis, password=SECRET)
    client.execute_command(
        "ACL", "SETUSER", "cy", "on", f">{SECRET}", *rules.replace("raterwatch", namespace).split(), "-hgetall"
    )
    login = {"KAFKA_USERNAME": "cy", "KAFKA_MECHANISM": "PLAIN", "NAMESPACE": namespace}
    for name, value in (login | {"REDIS": secured.env["RATERWATCH_REDIS"].replace("//", "//cy@", 1)}).items():
        monkeypatch.setitem(secured.env, f"RATERWATCH_{name}", value)
    says("'hgetall'", "hidden from this login", "lacks Read on the group")
    client.execute_command("ACL", "SETUSER", "cy", "+hgetall")
    Cluster(secured.kafka, namespace).create_topics("scores", "rejected", "commands")
    allow("TOPIC", "READ", "DESCRIBE_CONFIGS")
    says(f"lacks Write on the topic {namespace}.rejected")
    allow("TOPIC", "WRITE")
    allow("GROUP", "READ")
    says("Kafka lets us", "Redis takes")
    secured.monitor(namespace)
    subprocess.run([sys.executable, ROOT / "examples/producer.py"], env=secured.env, check=True)
    until(lambda: json.loads(run("status", "--json")[1])["counts"]["paired"] == 1)
    assert run("close", "trial", "--force")[0] == 0
