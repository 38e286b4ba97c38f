# Without this, Dapr 1.17 and later acknowledge a packed event the first time that the MCP reaction does not take it.
# Earlier versions offer it again only after processingTimeout, behind later events.
apiVersion: dapr.io/v1alpha1
kind: Resiliency
metadata:
  name: live
  namespace: drasi-system
scopes: [live-reaction]
spec:
  policies:
    retries:
      untilTaken:
        policy: constant
        duration: 1s
        maxRetries: -1
  targets:
    components:
      drasi-pubsub-live:
        inbound:
          retry: untilTaken
