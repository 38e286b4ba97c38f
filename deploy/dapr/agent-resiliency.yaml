# Without this, the sidecar dead-letters a delivery the first time that the agent does not take it.
# The retries must never end. Dapr 1.14 acknowledges a message that it gives up on even if it cannot dead-letter it,
# and it cannot once a health check has failed or processingTimeout has passed.
apiVersion: dapr.io/v1alpha1
kind: Resiliency
metadata:
  name: checkout-sre
  namespace: applications
scopes: [checkout-sre]
spec:
  policies:
    retries:
      untilTaken:
        policy: constant
        duration: 1s
        maxRetries: -1
  targets:
    components:
      agent-pubsub:
        inbound:
          retry: untilTaken
