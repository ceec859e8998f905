# docker build -t klamm . && docker run --rm -p 127.0.0.1:9092-9094:9092-9094 -p 127.0.0.1:9191:9191 klamm
FROM rust:1-alpine AS build
# Only for the start-up files that the linker needs.
RUN apk add --no-cache musl-dev
COPY . /klamm
RUN cargo install --locked --path /klamm --root /installed
# For the CA's file, under --tls.
RUN mkdir -p /image/tmp

FROM scratch
COPY --from=build --chown=65534 /image /
COPY --from=build /installed/bin/klamm /klamm
USER 65534
EXPOSE 9092-9094 9191
ENTRYPOINT ["/klamm"]
CMD ["--host", "0.0.0.0", "--advertise", "localhost"]
