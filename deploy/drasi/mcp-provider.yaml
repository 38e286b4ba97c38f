apiVersion: v1
kind: ReactionProvider
# Not MCP, which would replace Drasi's own provider for every Reaction of that kind.
name: AgentRouterMCP
# For kustomize. Drasi ignores it.
metadata:
  name: mcp-provider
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
      # Drasi looks for $port here alone. It sets the Service's port, and is not passed to the container.
      config_schema:
        type: object
        properties:
          port:
            type: integer
            default: 3000
