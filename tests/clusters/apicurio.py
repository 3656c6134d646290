"""A real Schema Registry: Apicurio's, with Confluent's API, built once from its jars."""

import hashlib
import os
import shutil
import subprocess
import zipfile
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from duecast.deploy.stack import HOST, java
from duecast.deploy.stack.downloads import cached
from tests.support.servers import free_port, wait_for

POM = Path(__file__).with_suffix(".xml")
DEPENDENCY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
OLD_MAVEN = "3.8.8"  # the last on which this Quarkus runs
# Changing settings at run time needs a part that the pom leaves out.
PROPERTIES = """
quarkus.index-dependency.app.group-id=io.apicurio
quarkus.index-dependency.app.artifact-id=apicurio-registry-app
quarkus.arc.exclude-types=io.apicurio.common.apps.config.impl.DynamicConfigPropertyIndexImpl,\\
io.apicurio.common.apps.config.impl.DynamicConfigStartup,\\
io.apicurio.registry.rest.v2.AdminResourceImpl
"""


def _build(folder):
    def maven(program, *arguments):
        on_java_17 = os.environ | {"JAVA_HOME": str(Path(java("cassandra")).resolve().parents[1])}
        subprocess.run([program, "-B", "-q", *arguments], cwd=folder, env=on_java_17, check=True)

    for goal, artifact in (
        ("unpack", f"org.apache.maven:apache-maven:{OLD_MAVEN}:tar.gz:bin"),
        ("copy", "io.apicurio:apicurio-registry-app:2.3.1.Final"),
    ):
        maven(
            "mvn", f"{DEPENDENCY}:{goal}", f"-Dartifact={artifact}", f"-DoutputDirectory={folder}"
        )
    own = zipfile.Path(next(folder.glob("*.jar")), "application.properties").read_text()
    (folder / "target/classes").mkdir(parents=True)
    (folder / "target/classes/application.properties").write_text(own + PROPERTIES)
    shutil.copy(POM, folder / "pom.xml")
    build = "io.quarkus:quarkus-maven-plugin:2.7.6.Final:build"
    maven(folder / f"apache-maven-{OLD_MAVEN}/bin/mvn", "-DskipDefault", build)


def program():
    digest = hashlib.sha256(POM.read_bytes() + PROPERTIES.encode()).hexdigest()[:12]
    return next(cached(f"apicurio-{digest}", _build).glob("target/**/*-run*.jar"))


@contextmanager
def running(folder):
    """Gives the URL of Confluent's API."""
    port = free_port()
    listen = f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={port}"
    with (folder / "registry.log").open("w") as log:
        command = [java("cassandra"), "-XX:TieredStopAtLevel=1", *listen, "-jar", program()]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    url = f"http://{HOST}:{port}/apis/ccompat/v6"

    def answers():
        assert process.poll() is None, f"the registry stopped: see {log.name}"
        try:
            return urlopen(f"{url}/subjects", timeout=5).status == 200
        except OSError:
            return False

    try:
        wait_for(answers, 120)
        yield url
    finally:
        process.kill()
        process.wait()
