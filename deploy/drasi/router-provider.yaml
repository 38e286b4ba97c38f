apiVersion: v1
kind: ReactionProvider
name: DaprAgentRouter
spec:
  state_store: true
  services:
    reaction:
      image: registry.example.com/drasi-agent-router:0.1.0
      externalImage: true
      supportsConcurrentInstances: false
      dapr:
        app-port: "8000"
        app-protocol: http
  config_schema:
    type: object
    properties:
      routerId:
        type: string
      egressPubsubName:
        type: string
    required: [routerId, egressPubsubName]
