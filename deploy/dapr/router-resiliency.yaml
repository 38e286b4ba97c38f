# Without this, the sidecar dead-letters a packed event the first time that the router does not take it.
# 45 seconds of retries outlast a restart, and end before Redis delivers the message again at 60.
apiVersion: dapr.io/v1alpha1
kind: Resiliency
metadata:
  name: sre-router
  namespace: drasi-system
scopes: [sre-router-reaction]
spec:
  policies:
    retries:
      outlastRestart:
        policy: constant
        duration: 1s
        maxRetries: 45
  targets:
    components:
      drasi-pubsub-sre-router:
        inbound:
          retry: outlastRestart
