# Any Debian-based image with Python 3.11 or later and pip will do. Give a digest to pin it.
ARG BASE_IMAGE=python:3.14-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY gateway gateway
RUN python3 -m venv --without-pip /opt/skewgate \
    && python3 -m pip --python /opt/skewgate/bin/python install \
        --no-cache-dir --constraint constraints.txt '.[boringssl]'

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title=skewgate org.opencontainers.image.licenses=Apache-2.0
# nftables is for the sidecar's init container. Its redirect exempts the gateway by user id, so
# the id is not one that other images use.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends nftables \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10443 skewgate \
    && useradd --uid 10443 --gid 10443 --home-dir /var/lib/skewgate --shell /usr/sbin/nologin skewgate \
    && install -d -o 10443 -g 10443 -m 0700 /var/lib/skewgate
COPY --from=build /opt/skewgate /opt/skewgate
# A Python without memfd_create needs temporary files, and a read-only root leaves only /dev/shm.
ENV PATH=/opt/skewgate/bin:$PATH PYTHONDONTWRITEBYTECODE=1 TMPDIR=/dev/shm
USER 10443:10443
ENTRYPOINT ["skewgate"]
CMD ["serve", "--config", "/etc/skewgate/config/skewgate.yaml"]
