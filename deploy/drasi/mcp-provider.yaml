apiVersion: v1
kind: ReactionProvider
name: MCP
spec:
  services:
    reaction:
      image: registry.example.com/drasi-mcp-reaction:0.1.0
      externalImage: true
      # Sessions are in memory, and two instances would each hear half of the changes.
      supportsConcurrentInstances: false
      dapr:
        app-port: "8000"
        app-protocol: http
      endpoints:
        gateway:
          setting: internal
          target: $port
  config_schema:
    type: object
    properties:
      port:
        type: integer
        default: 3000
