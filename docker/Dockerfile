# From the top of the checkout: docker build --file docker/Dockerfile --tag pgkeras .
ARG POSTGRES_VERSION=18
FROM postgres:${POSTGRES_VERSION}

# The versions follow the base image's PostgreSQL.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates make python3 python3-pip tini \
        "postgresql-plpython3-${PG_MAJOR}" "postgresql-${PG_MAJOR}-pgvector" \
    && rm -rf /var/lib/apt/lists/*

COPY Makefile pyproject.toml LICENSE /usr/src/pgkeras/
COPY constraints /usr/src/pgkeras/constraints
COPY examples /usr/src/pgkeras/examples
COPY extension /usr/src/pgkeras/extension
COPY sql /usr/src/pgkeras/sql
COPY plpython /usr/src/pgkeras/plpython

# The pgkeras command goes into the environment that make built for its dependencies.
ARG GPU=0
RUN make -C /usr/src/pgkeras install GPU="${GPU}" PG_CONFIG="/usr/lib/postgresql/${PG_MAJOR}/bin/pg_config" \
    && programs="$(echo /opt/pgkeras/environments/command-*/bin)" \
    && "${programs}/uv" pip install --no-cache --no-deps --python "${programs}/python" /usr/src/pgkeras \
    && ln -s "${programs}/pgkeras" /usr/local/bin/pgkeras \
    && pgkeras --version \
    && rm -rf /opt/pgkeras/cache \
    && echo 'CREATE EXTENSION pgkeras CASCADE;' > /docker-entrypoint-initdb.d/10-pgkeras.sql

# As process 1, the postmaster would inherit a worker whose backend has gone, and could take its end for a crash.
ENTRYPOINT ["tini", "--", "docker-entrypoint.sh"]
CMD ["postgres"]
