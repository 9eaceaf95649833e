# Build from the repository's root: docker build -f deploy/Dockerfile -t toolplane .
FROM python:3.13-slim AS build
RUN python -m venv /opt/toolplane
COPY . /source
RUN /opt/toolplane/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.13-slim
RUN useradd --system --uid 10001 toolplane && install -d -o toolplane -m 700 /data
COPY --from=build /opt/toolplane /opt/toolplane
ENV PATH=/opt/toolplane/bin:$PATH TOOLPLANE_DATA_DIR=/data
USER toolplane
WORKDIR /data
VOLUME /data
EXPOSE 8080
CMD ["toolplane", "serve", "--host", "0.0.0.0"]
