# A sandbox whose only way out is the gateway. It needs Docker Engine 28. From this folder:
#   docker compose up --build --wait gateway
#   docker compose exec gateway sallyport secret set api
#   export SESSION="$(docker compose exec -T gateway sallyport session create --policy example)"
#   docker compose run --rm sandbox curl https://example.com/
name: sallyport

services:
  gateway:
    image: sallyport
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    sysctls:
      net.ipv4.ip_unprivileged_port_start: 53
      # It is on both networks, and must not route between them.
      net.ipv4.ip_forward: 0
    # Longer than limits.drain_timeout.
    stop_grace_period: 60s
    volumes:
      - state:/var/lib/sallyport
      - ./gateway.yaml:/etc/sallyport/config.yaml:ro
      - ./policies:/etc/sallyport/policies:ro
    networks:
      outside:
      inside: {ipv4_address: 172.30.99.2}

  sandbox:
    image: ${SANDBOX_IMAGE:-buildpack-deps:bookworm-curl}
    profiles: [sandbox]
    depends_on:
      gateway: {condition: service_healthy}
    # Only this user can enter the gateway's trust folder.
    user: "10001:10001"
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      SESSION: ${SESSION:-}
      HOME: /tmp
    entrypoint: [sh, -c, 'eval "$${SESSION:?make a session first}" && exec "$$@"', sandbox]
    command: [bash]
    # Docker's embedded resolver passes on the names that it does not know. They must not reach the host's resolver.
    dns: [172.30.99.2]
    volumes:
      # The certificates that the session's variables name, and nothing else of the state.
      - {type: volume, source: state, target: /var/lib/sallyport/trust, read_only: true, volume: {subpath: trust}}
    networks: [inside]

networks:
  outside:
  inside:
    internal: true
    enable_ipv6: false
    driver_opts:
      # Without this, the host has an address on an internal network, and its services can be reached.
      com.docker.network.bridge.gateway_mode_ipv4: isolated
    ipam:
      config: [{subnet: 172.30.99.0/24, ip_range: 172.30.99.128/25}]

volumes:
  state:
