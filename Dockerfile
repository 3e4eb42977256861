# Any image with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source

# The dependencies come first, so that a change of code reuses their layer.
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv /opt/kubepace \
 && python3 -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*p['dependencies'], *p['optional-dependencies']['agent'], \
*p['optional-dependencies']['monasca'], *p['optional-dependencies']['power'], \
sep='\n')" > requirements.txt \
 && /opt/kubepace/bin/pip install --no-compile --constraint constraints.txt --requirement requirements.txt

COPY README.md LICENSE ./
COPY operator operator
# Running it compiles just the modules in use, which a read-only container cannot do for itself.
RUN /opt/kubepace/bin/pip install --constraint constraints.txt '.[agent,monasca,power]' \
 && /opt/kubepace/bin/pip uninstall --yes pip \
 && env -u PYTHONDONTWRITEBYTECODE /opt/kubepace/bin/python -c \
    'import kubepace.cli, kubepace.app.operator, kubepace.bandwidthpool.agent.main, \
kubepace.powerpool.drivers.ipmi, kubepace.powerpool.drivers.redfish, monascaclient.client'

FROM ${BASE}
COPY --from=build /opt/kubepace /opt/kubepace
# ssh refuses to run for a number that no account has.
RUN echo 'kubepace:x:65532:65532::/tmp:/usr/sbin/nologin' >> /etc/passwd
# USER and HOME are for a platform that runs it as another number, as OpenShift does.
ENV PATH=/opt/kubepace/bin:$PATH PYTHONUNBUFFERED=1 USER=kubepace HOME=/tmp
USER 65532:65532
ENTRYPOINT ["kubepace"]
CMD ["run"]
