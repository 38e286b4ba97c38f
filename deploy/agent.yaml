# Your agent, whose backend is
#   dapr({ pubsubName: "agent-pubsub", stateStoreName: "agent-state", port: 8001, host: "0.0.0.0" })
# The kubelet and Prometheus need that host. APP_API_TOKEN keeps them to /healthz and /metrics.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout-sre
  namespace: applications
spec:
  replicas: 1
  selector:
    matchLabels:
      app: checkout-sre
  template:
    metadata:
      labels:
        app: checkout-sre
      annotations:
        dapr.io/enabled: "true"
        dapr.io/app-id: checkout-sre
        dapr.io/app-port: "8001"
        dapr.io/config: agent
        dapr.io/app-token-secret: checkout-sre-app-token
        # No app health checks: with them the agent must take deliveries one by one, which Dapr can acknowledge while
        # it is down. See docs/reference/dapr.md.
        # A stopping agent needs its sidecar, to record the wakes that finish.
        dapr.io/block-shutdown-duration: 25s
        prometheus.io/scrape: "true"
        prometheus.io/port: "8001"
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: agent
          image: registry.example.com/checkout-sre:1
          ports:
            - name: app
              containerPort: 8001
          env:
            - name: APP_API_TOKEN
              valueFrom:
                secretKeyRef:
                  name: checkout-sre-app-token
                  key: token
          # Not /healthz, which also fails for a full journal: a restart would only slow the wakes that empty it.
          livenessProbe:
            tcpSocket:
              port: app
          startupProbe:
            tcpSocket:
              port: app
            periodSeconds: 3
            failureThreshold: 40
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
