ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE} AS tools
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/* && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONPATH=/opt/nxrev
# npm only downloads OpenCode.
RUN apt-get update && apt-get install -y --no-install-recommends \
    binutils-multiarch file libseccomp2 npm ripgrep wabt xxd
COPY constraints.txt /opt/
RUN pip install --no-cache-dir --constraint /opt/constraints.txt capstone numpy pyelftools z3-solver
COPY runner/nxrev_runner/agents/opencode/opencode_binary.py /opt/
RUN python /opt/opencode_binary.py /opt/opencode/opencode
COPY runner/nxrev_runner/sandbox/inside /opt/nxrev/nxrev_runner/sandbox/inside
RUN python -m nxrev_runner.sandbox.inside.toolbox /toolbox

# The same closed root as on the local back end: the listed tools, and nothing else.
FROM scratch
COPY --from=tools /opt/opencode /opt/agents/opencode
COPY --from=tools /toolbox /
USER 1000:1000
HEALTHCHECK CMD ["/usr/bin/test", "-S", "/run/link/socket"]
CMD ["/usr/bin/python3", "-I", "-S", "-B", "-m", "nxrev_runner.sandbox.inside.agent_init"]
