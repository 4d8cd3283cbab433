# The emulator. Inside a container it listens on every address, so it needs a key or --no-auth:
#   docker build --tag cvsdk-emulator .
#   docker run --publish 127.0.0.1:8642:8642 --env CVSDK_EMULATOR_KEY=some-long-key cvsdk-emulator --preset tiny
FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/requirements.lock '/source[emulator,edge]' \
    && useradd --create-home cvsdk \
    && install --directory --owner cvsdk /data

USER cvsdk
EXPOSE 8642
# This asks over plain HTTP on 8642, with the key in CVSDK_EMULATOR_KEY. For another outside port, change --publish.
# With --tls, --port or --key, give `docker run` a --health-cmd of your own, or --no-healthcheck.
HEALTHCHECK --interval=5s CMD ["python", "-c", "import os, cvsdk_emulator; cvsdk_emulator.Control('http://127.0.0.1:8642', key=os.environ.get('CVSDK_EMULATOR_KEY')).faults()"]
ENTRYPOINT ["cvsdk", "emulator", "--host", "0.0.0.0"]
