ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/* && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONPATH=/opt/nxrev
COPY constraints.txt /opt/
RUN pip install --no-cache-dir --constraint /opt/constraints.txt aiohttp pydantic
RUN pip install --no-cache-dir --constraint /opt/constraints.txt mcp uvicorn
COPY core/nxrev_core /opt/nxrev/nxrev_core
COPY service/nxrev_service /opt/nxrev/nxrev_service
COPY grader/nxrev_grader /opt/nxrev/nxrev_grader
RUN python -m compileall -q /opt/nxrev
USER 1000:1000
HEALTHCHECK CMD ["python", "-Sc", "from socket import *; socket(AF_UNIX).connect('/run/control/socket')"]
CMD ["python", "-m", "nxrev_grader", "--runs", "/runs", "--proxy-socket", "/run/proxy/socket", \
     "--agent-socket", "/run/agent/socket", "--control-socket", "/run/control/socket"]
