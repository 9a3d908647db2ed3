# A ClawManager-managed Hermes, for amd64 and arm64.
#
#   docker build -t hermes-pro .                  the Webtop desktop
#   docker build -t hermes-lite --target lite .   many gateways in one pod, with no desktop

ARG BASE_IMAGE=lscr.io/linuxserver/webtop:ubuntu-xfce
# Hermes needs Python 3.11 to 3.13, and the base promises none. This one is copied in.
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS python
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN cp -a /usr/local /opt/python && /opt/python/bin/python3 -m compileall -q -x '/tests?/|/lib2to3/' /opt/python/lib

# Hermes has a script called hermes-agent too, so the two never share a venv.
FROM python AS hermes
COPY requirements/hermes.txt /tmp/
RUN /opt/python/bin/python3 -m venv /opt/hermes/venv \
 && /opt/hermes/venv/bin/pip install -q --require-hashes --no-deps -r /tmp/hermes.txt
# Its bundled skills are only in its source archive, which the same pins cover.
RUN grep -A2 '^hermes-agent==' /tmp/hermes.txt > /tmp/source.txt \
 && /opt/hermes/venv/bin/pip download -q --require-hashes --no-deps --no-binary hermes-agent -r /tmp/source.txt -d /tmp \
 && tar -xzf /tmp/hermes_agent-*.tar.gz -C /opt/hermes --no-same-owner --strip-components=1 \
      --wildcards --no-wildcards-match-slash '*/skills'

FROM python AS agent
COPY requirements/agent.txt requirements/build.txt /tmp/
RUN /opt/python/bin/python3 -m venv /tmp/build \
 && /tmp/build/bin/pip install -q --require-hashes -r /tmp/build.txt \
 && /opt/python/bin/python3 -m venv /opt/clawmanager \
 && /opt/clawmanager/bin/pip install -q --require-hashes --no-deps -r /tmp/agent.txt
COPY . /tmp/source
RUN /tmp/build/bin/pip wheel -q --no-deps --no-build-isolation -w /tmp/wheel /tmp/source \
 && /opt/clawmanager/bin/pip install -q --no-deps /tmp/wheel/*.whl

# For compose.yaml.
FROM agent AS mock
RUN /opt/clawmanager/bin/pip install -q --require-hashes --no-deps -r /tmp/source/requirements/demo.txt
USER 65534
ENTRYPOINT ["/opt/clawmanager/bin/clawmanager-mock"]

FROM python AS lite
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends git tini && rm -rf /var/lib/apt/lists/*
COPY --from=hermes /opt/hermes /opt/hermes
COPY --from=agent /opt/clawmanager /opt/clawmanager
RUN ln -s /opt/hermes/venv/bin/hermes /opt/clawmanager/bin/clawmanager-hermes /usr/local/bin/ \
 && ln -s /opt/clawmanager/bin/clawmanager-hermes /usr/local/bin/hermes-agent
ENV HERMES_BUNDLED_SKILLS=/opt/hermes/skills
EXPOSE 19090
# tini reaps what tenants orphan.
ENTRYPOINT ["tini", "--", "/usr/local/bin/hermes-agent", "runtime-pod"]

FROM ${BASE_IMAGE} AS pro
COPY --from=python /opt/python /opt/python
COPY --from=hermes /opt/hermes /opt/hermes
COPY --from=agent /opt/clawmanager /opt/clawmanager
COPY image/root/ /
# The import fails the build if the base lacks a library that this Python needs.
RUN ln -s /opt/clawmanager/bin/clawmanager-hermes /usr/local/bin/clawmanager-hermes \
 && ln -s /opt/clawmanager/bin/clawmanager-hermes /usr/local/bin/hermes-agent \
 && /opt/python/bin/python3 -B -c "import bz2, ctypes, lzma, sqlite3, ssl, zlib"
ENV TITLE="Hermes Runtime" \
    SUBFOLDER=/ \
    HERMES_HOME=/config/.hermes \
    HERMES_BIN=/opt/hermes/venv/bin/hermes \
    HERMES_BUNDLED_SKILLS=/opt/hermes/skills
EXPOSE 3001
# An outage of ClawManager is not this container's fault, so it does not count.
HEALTHCHECK --interval=60s --timeout=15s --start-period=60s CMD ["clawmanager-hermes", "status", "--alive"]
