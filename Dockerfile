# One image for a laptop, and for every pod of examples/rayjob.yaml. See docs/deploy.md.
FROM python:3.11-slim-bookworm

# KubeRay 1.5 probes a node's health with wget. Debian keeps no old version to pin.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home cgray

# No virtual environment: KubeRay may start Ray from a login shell, which resets PATH.
# ray[default] serves jobs and health probes.
# pip compiles what it installs, but the base image has no bytecode for the standard library.
COPY . /usr/src/cgray
# hadolint ignore=DL3013
RUN pip install --no-cache-dir -c /usr/src/cgray/requirements.lock /usr/src/cgray 'ray[default]' \
    && python -m compileall -q -x site-packages /usr/local/lib/python3.11

# A number, so that Kubernetes can tell that it is not root.
USER 1000
ENV HOME=/home/cgray RAY_USAGE_STATS_ENABLED=0
WORKDIR /home/cgray

# libc++ is not built here. Zig 0.17 builds it again when its sources get new inodes or times,
# as they do when an image is unpacked.

CMD ["cgray", "--help"]
