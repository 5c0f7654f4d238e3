# Set `domains` in bouncebox.toml, beside this file, and then:
#   docker compose up --detach --build
#   docker compose exec bouncebox bouncebox check ann@example.org
# This has not been run by the project. docs/getting-started.md says what was checked.
#
# Never put Docker's own networks in trust.networks: mail from outside can appear to come from their gateway.

name: bouncebox

services:
  bouncebox:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    ports:
      - "25:2525"
    volumes:
      - ./bouncebox.toml:/etc/bouncebox/bouncebox.toml:ro
      - data:/var/lib/bouncebox
    restart: unless-stopped
    stop_grace_period: 1m
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
