# The local door, RabbitMQ and both daemons. docs/operating/containers.md says how to make the tokens and start it.

name: doorstep

x-doorstep: &doorstep
  build: { context: .., dockerfile: Containerfile }
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Compose cannot choose by exit code. The limit is what ends the restarts after a refused credential.
  restart: "on-failure:3"
  stop_grace_period: 30s

services:
  door:
    <<: *doorstep
    command: [door, serve, /etc/doorstep/door.toml]
    environment:
      DOORSTEP_LOCAL_DOOR_LISTEN: 0.0.0.0:8080
      DOORSTEP_LOCAL_DOOR_DATA_DIR: /var/lib/doorstep
    volumes:
      - ./door.toml:/etc/doorstep/door.toml:ro
      - ./flows:/etc/doorstep/flows:ro
      - door:/var/lib/doorstep
    secrets:
      - { source: orders, target: /etc/doorstep/orders.token }
      - { source: documents, target: /etc/doorstep/documents.token }
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test: [CMD, python3, -c, "import socket; socket.create_connection(('127.0.0.1', 8080), 5)"]

  rabbitmq:
    image: rabbitmq:4.2-management
    hostname: rabbitmq # Its data is kept under this name.
    restart: unless-stopped
    configs:
      - { source: plugins, target: /etc/rabbitmq/enabled_plugins }
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672", "127.0.0.1:61613:61613"]

  # A daemon waits for its broker and its door by itself, so the order of starting does not matter.
  orders:
    <<: *doorstep
    environment:
      DOORSTEP_NAME: orders
      DOORSTEP_SOURCE__TYPE: stomp
      DOORSTEP_SOURCE__BROKERS: rabbitmq:61613
      DOORSTEP_SOURCE__QUEUE: /queue/orders
      DOORSTEP_SOURCE__LOGIN: guest
      DOORSTEP_SOURCE__PASSCODE: guest
      DOORSTEP_DOOR__URL: http://door:8080
      DOORSTEP_DOOR__FLOW: orders
      DOORSTEP_DOOR__FLOW_FILE: /etc/doorstep/flows/orders.md
      DOORSTEP_DOOR__TOKEN_FILE: /run/secrets/orders
    volumes:
      - ./flows:/etc/doorstep/flows:ro
      - orders:/var/lib/doorstep
    secrets: [orders]

  documents:
    <<: *doorstep
    environment:
      DOORSTEP_NAME: documents
      DOORSTEP_SOURCE__TYPE: file
      DOORSTEP_SOURCE__PATH: /inbox
      DOORSTEP_SOURCE__IDENTITY_ROOT: /documents
      DOORSTEP_DOOR__URL: http://door:8080
      DOORSTEP_DOOR__FLOW: documents
      DOORSTEP_DOOR__FLOW_FILE: /etc/doorstep/flows/documents.md
      DOORSTEP_DOOR__TOKEN_FILE: /run/secrets/documents
    volumes:
      - ./flows:/etc/doorstep/flows:ro
      - ./inbox:/inbox:ro
      - documents:/var/lib/doorstep
    secrets: [documents]

configs:
  plugins:
    content: "[rabbitmq_management,rabbitmq_stomp]."

secrets:
  orders: { file: secrets/orders.token }
  documents: { file: secrets/documents.token }

volumes:
  door:
  rabbitmq:
  orders:
  documents:
