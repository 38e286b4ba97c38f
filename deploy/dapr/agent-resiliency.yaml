# Without this, the sidecar dead-letters a delivery the first time that the agent does not take it.
# 45 seconds of retries outlast a restart, and end before Redis delivers the message again at 60.
apiVersion: dapr.io/v1alpha1
kind: Resiliency
metadata:
  name: checkout-sre
  namespace: applications
scopes: [checkout-sre]
spec:
  policies:
    retries:
      outlastRestart:
        policy: constant
        duration: 1s
        maxRetries: 45
  targets:
    components:
      agent-pubsub:
        inbound:
          retry: outlastRestart
