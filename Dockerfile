# Any image with Python 3.11 to 3.13 as `python`, venv and useradd will do.
ARG BASE=python:3.13-slim

FROM $BASE AS build
COPY . /source
RUN python -m venv /opt/moorage \
    && /opt/moorage/bin/pip install --no-cache-dir --constraint /source/requirements.txt '/source[production]'

FROM $BASE
RUN useradd --system moorage && install -d -o moorage -m 0700 /var/lib/moorage
COPY --from=build /opt/moorage /opt/moorage
ENV PATH=/opt/moorage/bin:$PATH MOORAGE_DATA_DIR=/var/lib/moorage
USER moorage
VOLUME /var/lib/moorage
EXPOSE 8000
ENTRYPOINT ["moorage"]
CMD ["up", "--host", "0.0.0.0"]
