# Five independent nodes for trying redlock on one machine:
#
#   docker compose up --detach --wait
#   export REDLOCK_NODES=127.0.0.1:7001,127.0.0.1:7002,127.0.0.1:7003,127.0.0.1:7004,127.0.0.1:7005
#   redlock init
#
# init lets new nodes grant locks at once. Run it by hand, after the first start only, and never from
# a script or a service here: after a restart the nodes may have forgotten a lock that is still held,
# and clients must wait out the restart guard.
x-node: &node
  image: redis:7-alpine
  command: [redis-server, --save, "", --appendonly, "no", --maxmemory-policy, noeviction]
  healthcheck:
    test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
    interval: 2s
    timeout: 1s
    retries: 5

services:
  redis1:
    <<: *node
    ports: ["127.0.0.1:7001:6379"]
  redis2:
    <<: *node
    ports: ["127.0.0.1:7002:6379"]
  redis3:
    <<: *node
    ports: ["127.0.0.1:7003:6379"]
  redis4:
    <<: *node
    ports: ["127.0.0.1:7004:6379"]
  redis5:
    <<: *node
    ports: ["127.0.0.1:7005:6379"]
