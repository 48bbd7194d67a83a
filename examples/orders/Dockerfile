# Build from the repository's root:
#
#   docker build -f examples/orders/Dockerfile -t orders .
#   docker run -p 8080:8080 -e KPIPE_BROKERS=kafka:9092 orders
#
# librdkafka is linked in through cgo and needs glibc, so both stages are Debian.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=1 go build -trimpath -o /orders ./examples/orders

FROM gcr.io/distroless/base-debian12:nonroot
COPY --from=build /orders /orders
ENV KPIPE_HTTP_ADDR=:9090
EXPOSE 8080 9090
ENTRYPOINT ["/orders", "-serve", "-addr", ":8080"]
