apiVersion: v2
name: doorstep
description: Connectors that carry files and queue messages to HTTP, and lose nothing
type: application
version: 0.2.0
appVersion: "0.2.0"
# For ReadWriteOncePod and unhealthyPodEvictionPolicy.
kubeVersion: ">=1.29.0-0"
