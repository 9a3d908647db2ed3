# A ClawManager-managed Hermes, for amd64 and arm64. docs/image.md explains the arguments.
#
#   docker build -t hermes-pro .                  the Webtop desktop
#   docker build -t hermes-lite --target lite .   many gateways in one pod, with no desktop
#
# Those two hold Hermes 0.19.0. The targets pro-on-hermes and lite-on-hermes put our agent on an
# image that has a Hermes, in place of that image's own agent.

ARG BASE_IMAGE=lscr.io/linuxserver/webtop:ubuntu-kde-69d6819f-ls176
# The base's own Python is too new for Hermes 0.19.0. This one is copied in, as Node is.
ARG PYTHON_IMAGE=python:3.11.14-slim-bookworm
ARG NODE_IMAGE=node:22.22.3-bookworm-slim
ARG HERMES_PRO_IMAGE=ghcr.io/yuan-lab-llm/agentsruntime/hermes:latest
ARG HERMES_LITE_IMAGE=ghcr.io/yuan-lab-llm/agentsruntime/hermes-lite:latest
# Any of: browser ffmpeg node whatsapp
ARG LEAVE_OUT=""

FROM ${PYTHON_IMAGE} AS python
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN cp -a /usr/local /opt/python && /opt/python/bin/python3 -m compileall -q -x '/tests?/|/lib2to3/' /opt/python/lib

FROM ${NODE_IMAGE} AS node

FROM python AS builder
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends curl git && rm -rf /var/lib/apt/lists/*
COPY --from=node /usr/local/bin /opt/node/bin
COPY --from=node /usr/local/lib /opt/node/lib
ENV PATH=/opt/node/bin:$PATH

FROM builder AS programs
COPY image/build/gather-programs /tmp/
ARG LEAVE_OUT
RUN /tmp/gather-programs

# Hermes has a script called hermes-agent too, so the two never share a venv.
FROM builder AS hermes
COPY requirements/hermes.txt image/build/install-hermes /tmp/
ARG LEAVE_OUT
# The commit of Hermes 0.19.0. Its packages on PyPI lack the WhatsApp bridge.
ARG WHATSAPP_SOURCE=https://github.com/NousResearch/hermes-agent.git#3ef6bbd201263d354fd83ec55b3c306ded2eb72a
RUN /tmp/install-hermes

FROM builder AS wheel
COPY requirements/build.txt /tmp/
RUN /opt/python/bin/python3 -m venv /tmp/build \
 && /tmp/build/bin/pip install -q --require-hashes -r /tmp/build.txt
COPY . /tmp/source
# By default, the version comes from git.
ARG CLAWMANAGER_BUILD_VERSION=""
RUN /tmp/build/bin/pip wheel -q --no-deps --no-build-isolation -w /tmp/wheel /tmp/source

FROM python AS agent
COPY requirements/agent.txt /tmp/
RUN /opt/python/bin/python3 -m venv /opt/clawmanager \
 && /opt/clawmanager/bin/pip install -q --require-hashes --no-deps -r /tmp/agent.txt
COPY --from=wheel /tmp/wheel /tmp/wheel
RUN /opt/clawmanager/bin/pip install -q --no-deps /tmp/wheel/*.whl

# For compose.yaml.
FROM agent AS mock
COPY requirements/demo.txt /tmp/
RUN /opt/clawmanager/bin/pip install -q --require-hashes --no-deps -r /tmp/demo.txt
USER 65534
ENTRYPOINT ["/opt/clawmanager/bin/clawmanager-mock"]

FROM python AS lite
COPY image/build/install-packages /tmp/
ARG LEAVE_OUT
RUN /tmp/install-packages tini && rm /tmp/install-packages
COPY --from=programs /programs/ /
COPY --from=hermes /opt/hermes /opt/hermes
COPY --from=agent /opt/clawmanager /opt/clawmanager
COPY image/lite/ /
COPY image/build/link-agent image/build/check_plugin.py /tmp/build/
RUN ln -s /opt/hermes/venv/bin/hermes /usr/local/bin/ && /tmp/build/link-agent && rm -r /tmp/build
# Chromium's sandbox needs privileges that most containers lack. Hermes sees that only in Docker.
# Tenants cannot install into Hermes's venv, and each attempt would hold up their chat.
ENV AGENT_BROWSER_ARGS=--no-sandbox,--disable-dev-shm-usage \
    HERMES_DISABLE_LAZY_INSTALLS=1 \
    HERMES_BUNDLED_SKILLS=/opt/hermes/skills \
    HERMES_OPTIONAL_SKILLS=/opt/hermes/optional-skills
EXPOSE 19090
# tini reaps what tenants orphan.
ENTRYPOINT ["tini", "--", "/usr/local/bin/hermes-agent", "runtime-pod"]

FROM ${HERMES_LITE_IMAGE} AS lite-on-hermes
COPY --from=python /opt/python /opt/python
COPY --from=agent /opt/clawmanager /opt/clawmanager
COPY image/lite/ /
COPY image/build/ /tmp/build/
RUN /tmp/build/remove-official-agent && /tmp/build/link-agent && tini --version && rm -r /tmp/build
ENV HERMES_DISABLE_LAZY_INSTALLS=1
EXPOSE 19090
ENTRYPOINT ["tini", "--", "/usr/local/bin/hermes-agent", "runtime-pod"]

FROM ${HERMES_PRO_IMAGE} AS pro-on-hermes
COPY --from=python /opt/python /opt/python
COPY --from=agent /opt/clawmanager /opt/clawmanager
COPY image/build/ /tmp/build/
COPY image/root/ /tmp/build/root/
# The base's first folder for skills lies outside the home, so an export would miss new ones.
ENV PUID=1000 \
    PGID=1000 \
    HERMES_HOME=/config/.hermes \
    HERMES_BIN=/usr/local/libexec/hermes \
    HERMES_LAZY_INSTALL_TARGET=/config/.cache/hermes-packages \
    HERMES_SKILL_DIRS=""
RUN /tmp/build/remove-official-agent && /tmp/build/add-services \
 && /tmp/build/link-agent && rm -r /tmp/build
HEALTHCHECK --interval=60s --timeout=15s --start-period=60s CMD ["clawmanager-hermes", "status", "--alive"]

FROM ${BASE_IMAGE} AS pro
COPY image/build/install-packages /tmp/
ARG LEAVE_OUT
RUN /tmp/install-packages && rm /tmp/install-packages
COPY --from=python /opt/python /opt/python
COPY --from=programs /programs/ /
COPY --from=hermes /opt/hermes /opt/hermes
COPY --from=agent /opt/clawmanager /opt/clawmanager
COPY image/root/ /
COPY image/build/link-agent image/build/check_plugin.py /tmp/build/
RUN /etc/s6-overlay/scripts/join-startup-list \
 && install -d /usr/local/libexec && ln -s /opt/hermes/venv/bin/hermes /usr/local/libexec/ \
 && HERMES_BIN=/usr/local/libexec/hermes /tmp/build/link-agent && rm -r /tmp/build
# The official image's volumes and ClawManager's Team folders belong to 1000.
ENV PUID=1000 \
    PGID=1000 \
    TITLE="Hermes Runtime" \
    SUBFOLDER=/ \
    SHELL=/bin/bash \
    AGENT_BROWSER_ARGS=--no-sandbox,--disable-dev-shm-usage \
    HERMES_HOME=/config/.hermes \
    HERMES_BIN=/opt/hermes/venv/bin/hermes \
    HERMES_LAZY_INSTALL_TARGET=/config/.cache/hermes-packages \
    HERMES_BUNDLED_SKILLS=/opt/hermes/skills \
    HERMES_OPTIONAL_SKILLS=/opt/hermes/optional-skills
EXPOSE 3001
# An outage of ClawManager is not this container's fault, so it does not count.
HEALTHCHECK --interval=60s --timeout=15s --start-period=60s CMD ["clawmanager-hermes", "status", "--alive"]
