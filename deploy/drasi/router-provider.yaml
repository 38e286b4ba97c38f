apiVersion: v1
kind: ReactionProvider
# It replaces Drasi's Python router, which has this name too. docs/guides/deploy-on-kubernetes.md shows how to run both.
name: DaprAgentRouter
# For kustomize. Drasi ignores it.
metadata:
  name: router-provider
spec:
  # Drasi 0.10 ignores this: see ../drasi-0.10.
  state_store: true
  services:
    reaction:
      image: registry.example.com/drasi-agent-router:0.1.0
      externalImage: true
      supportsConcurrentInstances: false
      dapr:
        app-port: "8000"
        app-protocol: http
  # This one checks a Reaction's properties. No endpoint needs one under the service.
  config_schema:
    type: object
    properties:
      routerId:
        type: string
      egressPubsubName:
        type: string
    required: [routerId, egressPubsubName]
