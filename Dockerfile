# docker build --build-arg DIALECT=postgres --tag destination-sql .
#
# Without DIALECT, the image holds every dialect.

# The builder has the C compiler that ring and the bundled SQLite need.
ARG BUILDER_IMAGE=rust:1.95-slim-bookworm
# Not distroless: Airbyte's platform starts a connector from a shell script.
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILDER_IMAGE} AS builder
WORKDIR /build
COPY . .
ARG DIALECT
RUN cargo build --release --locked --bin destination-sql ${DIALECT:+--no-default-features --features "$DIALECT"} \
    && mv target/release/destination-sql /destination-sql \
    && rm -rf target

FROM ${RUNTIME_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --create-home airbyte
COPY --from=builder /destination-sql /usr/local/bin/destination-sql
COPY LICENSE /usr/share/doc/destination-sql/LICENSE

ARG DIALECT
ENV DESTINATION_DIALECT=${DIALECT:-postgres} \
    AIRBYTE_ENTRYPOINT=/usr/local/bin/destination-sql

# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 1000:1000
WORKDIR /home/airbyte
# A DIALECT that names no database fails the build, not the first sync.
RUN destination-sql spec >/dev/null
ENTRYPOINT ["/usr/local/bin/destination-sql"]
