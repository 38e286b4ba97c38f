# Clients connect to http://live-gateway.drasi-system:3000/ with the token.
apiVersion: v1
kind: Reaction
name: live
# For kustomize. Drasi ignores it.
metadata:
  name: mcp-reaction
spec:
  kind: AgentRouterMCP
  properties:
    # Where the container listens. For another port, also set the Service's: spec.services.reaction.properties.port.
    port: 3000
    MCP_LISTEN_ADDRESS: 0.0.0.0
    MCP_ALLOWED_HOSTS: live-gateway,live-gateway.drasi-system,live-gateway.drasi-system.svc,live-gateway.drasi-system.svc.cluster.local
    MCP_AUTH_TOKEN:
      kind: Secret
      name: live
      key: token
  queries:
    late-parcels: |
      description: One row for each parcel that has missed its delivery time.
