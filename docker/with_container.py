"""`with_container.py VERSION PROGRAM...` builds the image and runs a program with PGKERAS_TEST_DSN set to it."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

from docker.errors import DockerException
from testcontainers.community.postgres import PostgresContainer
from testcontainers.core.image import DockerImage


def main(version: str, *program: str) -> int:
    tag = f"pgkeras-test:{version}"
    image = DockerImage(
        Path(__file__).resolve().parent.parent,
        dockerfile_path="docker/Dockerfile",
        tag=tag,
        clean_up=False,  # its layers make the next build quick
        buildargs={"POSTGRES_VERSION": version},
    )
    container = PostgresContainer(tag, username="postgres", password=secrets.token_hex(), driver=None)
    # The tests order texts as the private server does, and parallel queries need more than Docker's 64 MB.
    container.with_env("POSTGRES_INITDB_ARGS", "--locale=C.UTF-8").with_kwargs(shm_size="256m")
    with image, container as server:
        return subprocess.run(program, env={**os.environ, "PGKERAS_TEST_DSN": server.get_connection_url()}).returncode


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except DockerException as error:
        sys.exit(f"This needs a running Docker engine, and an image that builds: {error}")
