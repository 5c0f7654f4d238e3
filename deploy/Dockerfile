# From the project's root: docker build -f deploy/Dockerfile -t bouncebox .
# This image has not been built or run by the project. docs/getting-started.md says what was checked.

FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed \
    && mkdir /data

# The C library and the root certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /installed/bin/bouncebox /usr/local/bin/bouncebox
COPY --from=build --chown=65532:65532 /data /var/lib/bouncebox
USER 65532:65532
VOLUME /var/lib/bouncebox
EXPOSE 2525
ENTRYPOINT ["/usr/local/bin/bouncebox"]
CMD ["serve", "--smtp", "0.0.0.0:2525"]
