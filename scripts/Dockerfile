# Builds the static binary on any system that has Docker:
#
#     docker build -f scripts/Dockerfile --output build/docker .    # writes build/docker/envd
FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/setup scripts/packages scripts/
RUN scripts/setup --build
COPY . .
RUN make

FROM scratch
COPY --from=build /src/build/envd /envd
