# For the chart in packaging/helm/doorstep. It needs the claim "documents-share", and these secrets:
#   kubectl create secret generic platform --from-file=documents.token --from-file=orders.token
#   kubectl create secret generic broker --from-file=passcode
#   kubectl create secret generic postgres --from-file=url

image:
  repository: registry.example.com/doorstep

defaults:
  config:
    door:
      url: https://platform.example.com

connectors:
  # One pod, with its state on a volume. It reads a share that others write.
  - name: documents
    config:
      source: { type: file, path: /inbox, identity_root: /documents }
      door:
        flow: documents
        token_file: { secret: platform, key: documents.token }
    volumes:
      - name: inbox
        persistentVolumeClaim: { claimName: documents-share, readOnly: true }
    volumeMounts:
      - { name: inbox, mountPath: /inbox, readOnly: true }

  # Three pods, with their state in PostgreSQL.
  - name: orders
    replicas: 3
    config:
      cluster:
        url_file: { secret: postgres, key: url }
      source:
        type: stomp
        brokers: ["broker.example.com:61613"]
        queue: /queue/orders
        login: doorstep
        passcode_file: { secret: broker, key: passcode }
      door:
        flow: orders
        token_file: { secret: platform, key: orders.token }
