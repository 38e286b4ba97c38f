# The router's end of the inboxes. A sidecar sees only its own namespace's components, so agents have a twin.
apiVersion: dapr.io/v1alpha1
kind: Component
metadata:
  name: agent-pubsub
  namespace: drasi-system
scopes: [sre-router-reaction]
spec:
  type: pubsub.redis
  version: v1
  metadata:
    - name: redisHost
      value: agent-redis.applications.svc.cluster.local:6379
    - name: redisPassword
      secretKeyRef:
        name: agent-redis
        key: password
    # Redis keeps a message after it is acknowledged. Past this many in an inbox the oldest go, read or not.
    - name: maxLenApprox
      value: "100000"
    # It may publish to any inbox, and read none.
    - name: subscriptionScopes
      value: sre-router-reaction=
