# With LISTEN_ADDRESS=0.0.0.0, whoever reaches the router's port can post packed events and name any caller, and Drasi
# cannot give a sidecar the APP_API_TOKEN that would prevent it. This lets only Prometheus reach that port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sre-router
  namespace: drasi-system
spec:
  podSelector:
    matchLabels:
      drasi/type: reaction
      drasi/resource: sre-router
  policyTypes: [Ingress]
  ingress:
    # Service invocation, from other sidecars.
    - ports:
        - port: 50002
    # The router's metrics, and the sidecar's.
    - ports:
        - port: 8000
        - port: 9090
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
          podSelector:
            matchLabels:
              app.kubernetes.io/name: prometheus
