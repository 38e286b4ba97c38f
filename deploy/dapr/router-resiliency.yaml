# Without this, the sidecar dead-letters a packed event the first time that the router does not take it.
# The retries must never end. Dapr 1.14 acknowledges a message that it gives up on even if it cannot dead-letter it,
# and it cannot once a health check has failed or processingTimeout has passed.
apiVersion: dapr.io/v1alpha1
kind: Resiliency
metadata:
  name: sre-router
  namespace: drasi-system
scopes: [sre-router-reaction]
spec:
  policies:
    retries:
      untilTaken:
        policy: constant
        duration: 1s
        maxRetries: -1
  targets:
    components:
      drasi-pubsub-sre-router:
        inbound:
          retry: untilTaken
